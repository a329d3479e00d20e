package settings

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The grammar by which a kubelet reads an image's name.
const (
	hostLabel = `[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?`
	imagePart = `[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*`
)

var (
	imagePattern = regexp.MustCompile(`^(` + hostLabel + `(\.` + hostLabel + `)*(:[0-9]+)?/)?` +
		imagePart + `(/` + imagePart + `)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$`)
	envNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,252}$`)
)

// cuda13Capability is the compute capability of the T4, the oldest GPU that CUDA 13 supports.
const cuda13Capability = 7.5

var cuda13Images = []string{DefaultLLMImage, DefaultRLImage}

// WorkloadConfig has the keys that every workload has.
type WorkloadConfig struct {
	Enabled *bool  `key:"enabled"`
	Image   string `key:"image" secret:"kept"`
	GPUs    *int   `key:"gpus" range:"0,1000"`
	Pool    string `key:"pool" as:"name"` // empty for the default pool
}

func (c WorkloadConfig) common() WorkloadConfig { return c }

// DeploymentConfig adds the keys of a workload that keeps running.
type DeploymentConfig struct {
	WorkloadConfig
	Replicas *int              `key:"replicas" range:"0,1000"`
	Env      map[string]string `key:"env" as:"verbatim" secret:"kept"`
}

// placeDeployment sets a workload's replicas and variables, and then calls place.
func (r *resolver) placeDeployment(key string, given DeploymentConfig, workload *Workload, minimum Resources) (*Pool, bool) {
	workload.Replicas = *given.Replicas
	// With one replica a rolling update is an outage anyway, and the old pod would hold GPU quota that the GPU Pod needs.
	workload.ReplaceAtOnce = *given.GPUs > 0 && workload.Replicas <= 1
	workload.Env = map[string]Secret{}
	for _, name := range slices.Sorted(maps.Keys(given.Env)) {
		if !envNamePattern.MatchString(name) {
			r.Fail(key+".env."+name, "%q is not a variable's name; use letters, digits and underscores, with no digit first", name)
		}
		workload.Env[name] = Secret(given.Env[name])
	}
	pool, placed := r.place(key, given.WorkloadConfig, workload, minimum)
	// If the user sets LD_LIBRARY_PATH, the driver's folders are added after it, so that CUDA still finds them.
	own, isSet := workload.Env[libraryPathName]
	if drivers := workload.Placement.Env[libraryPathName]; isSet && drivers != "" {
		workload.Env[libraryPathName] = Secret(strings.TrimPrefix(string(own)+":"+drivers, ":"))
	}
	return pool, placed
}

// place sizes a workload and puts it on its pool, which is nil when it needs no GPU.
// Set the workload's MountsModels first, since the volume's sidecar needs room too.
func (r *resolver) place(key string, given WorkloadConfig, workload *Workload, minimum Resources) (pool *Pool, placed bool) {
	r.checkImage(key+".image", given.Image)
	workload.Image, workload.GPUs, workload.HoldsSecret = given.Image, *given.GPUs, r.IsSecret(key)
	workload.Placement = r.plan.CPU
	if r.Failed(key+".gpus", key+".pool", key+".replicas", key+".enabled") {
		return nil, false
	}
	if workload.GPUs == 0 {
		r.plan.size(workload, nil, minimum)
		return nil, true
	}
	if pool = r.findPool(key+".pool", given.Pool); pool == nil {
		return nil, false
	}
	workload.Pool, workload.Placement = pool.Name, pool.Placement
	r.plan.size(workload, pool, minimum)

	if pool.tooOldForCUDA13() && slices.Contains(cuda13Images, given.Image) {
		r.Fail(key+".image", "the default, %s, needs a newer GPU than %s; use a T4 or newer, or set an image built on CUDA 12", given.Image, pool.GPU.Name)
	}
	needed, requested := minimum.plus(r.plan.sidecarOf(workload)), workload.Requests.plus(r.plan.sidecarOf(workload))
	switch {
	case pool.shared() && workload.GPUs > 1:
		r.Fail(key+".gpus", "%d is too many: a pod gets one share of pool %s's shared GPUs; use 1, or a pool without timeSharing and migPartition", workload.GPUs, pool.Name)
	case pool.MaxUnitsPerPod > 0 && workload.GPUs > pool.MaxUnitsPerPod:
		r.Fail(key+".gpus", "%d is more than the %d on a node of pool %s; lower it, or raise %s", workload.GPUs, pool.MaxUnitsPerPod, pool.Name, poolKey(pool.Name, "gpuCount"))
	case pool.Machine.VCPUs > 0 && (!needed.fitsIn(peak(pool.Machine)) || !requested.fitsIn(pool.Usable)):
		r.Fail(poolKey(pool.Name, "machineType"), "%q leaves %s for pods, but %s needs %s; remove the key, or choose a larger machine",
			pool.Machine.Name, pool.Usable, key, needed)
	default:
		return pool, true
	}
	return nil, false
}

func (p Pool) tooOldForCUDA13() bool {
	return p.GPU.ComputeCapability > 0 && p.GPU.ComputeCapability < cuda13Capability
}

func (p *Plan) pool(name string) *Pool {
	if i := slices.IndexFunc(p.Pools, func(pool Pool) bool { return pool.Name == name }); i >= 0 {
		return &p.Pools[i]
	}
	return nil
}

func (r *resolver) checkImage(key, image string) {
	if image != "" && !imagePattern.MatchString(image) {
		r.Fail(key, "%q is not an image; write it as REGISTRY/NAME:TAG, with the name in lower case and no empty part", image)
	}
}
