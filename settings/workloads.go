package settings

import (
	"fmt"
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

// The default LLM, RL and trainer images are built on CUDA 13, which dropped everything before the T4.
const cuda13Capability = 7.5

// keyedWorkload is a workload with the config key that it came from.
type keyedWorkload struct {
	key string
	*Workload
}

func (p *Plan) deployments() []keyedWorkload {
	var deployments []keyedWorkload
	if p.LLM != nil {
		deployments = append(deployments, keyedWorkload{"llm", &p.LLM.Workload})
	}
	if p.RL != nil {
		deployments = append(deployments, keyedWorkload{"rl", &p.RL.Workload})
	}
	return deployments
}

func (p *Plan) workloads() []keyedWorkload {
	if p.GPUPod == nil {
		return p.deployments()
	}
	return append(p.deployments(), keyedWorkload{"gpuPod", p.GPUPod})
}

func gpusOf(workloads []keyedWorkload) int {
	total := 0
	for _, workload := range workloads {
		total += workload.GPUs * workload.Replicas
	}
	return total
}

func describeGPUUse(workloads []keyedWorkload) string {
	var uses []string
	for _, workload := range workloads {
		if gpus := workload.GPUs * workload.Replicas; gpus > 0 {
			uses = append(uses, fmt.Sprintf("%s (%s)", workload.key, plural(gpus, "GPU")))
		}
	}
	return strings.Join(uses, " and ")
}

// resolveWorkloads leaves out of the plan a workload that cannot be placed.
func (r *resolver) resolveWorkloads() {
	if r.config.LLM.Enabled {
		r.resolveLLM(r.config.LLM)
	}
	if r.config.GPUPod.Enabled {
		r.resolveGPUPod(r.config.GPUPod)
	}
	if r.config.RL.Enabled {
		r.resolveRL(r.config.RL)
	}
	r.checkPoolCeilings()
}

func (r *resolver) resolveGPUPod(given gpuPodConfig) {
	pod := &Workload{Command: given.Command, Replicas: 1}
	if given.GPUs == 0 {
		r.fail("gpuPod.gpus", "0 leaves the GPU Pod without a GPU; use 1 or more, or set gpuPod.enabled to false")
	} else if _, placed := r.place("gpuPod", given.workloadConfig, pod, gpuPodLeast); placed {
		r.plan.GPUPod = pod
	}
}

func (r *resolver) resolveRL(given rlConfig) {
	rl := &RL{BuiltIn: given.Image == DefaultRLImage && len(given.Command) == 0, AllowedCIDRs: r.cidrs("rl.allowedCidrs", given.AllowedCIDRs)}
	rl.Command = given.Command
	rl.MountsModels = !rl.BuiltIn && r.plan.Storage.AccessMode == ReadWriteMany
	if given.GPUs == 0 && r.givenKeys["rl.pool"] {
		r.warn("rl.pool", "has no effect while rl.gpus is 0")
	}
	if _, placed := r.placeDeployment("rl", given.deploymentConfig, &rl.Workload, rlLeast); placed {
		r.plan.RL = rl
	}
}

func (r *resolver) placeDeployment(key string, given deploymentConfig, workload *Workload, least Resources) (*Pool, bool) {
	workload.Replicas = given.Replicas
	// A rolling update of one replica is an outage too, and its old pod would hold quota that the GPU Pod needs.
	workload.ReplaceAtOnce = given.GPUs > 0 && given.Replicas <= 1
	workload.Env = map[string]Secret{}
	for _, name := range slices.Sorted(maps.Keys(given.Env)) {
		if !envNamePattern.MatchString(name) {
			r.fail(key+".env."+name, "%q is not a variable's name; use letters, digits and underscores, with no digit first", name)
		}
		workload.Env[name] = Secret(given.Env[name])
	}
	pool, placed := r.place(key, given.workloadConfig, workload, least)
	if pool != nil {
		pool.ReservedUnits += given.GPUs * given.Replicas
	}
	// The user's library path comes first, and the driver's is still found.
	if own, drivers := workload.Env[libraryPathName], workload.Placement.Env[libraryPathName]; drivers != "" {
		if _, isSet := workload.Env[libraryPathName]; isSet {
			workload.Env[libraryPathName] = Secret(strings.TrimPrefix(string(own)+":"+drivers, ":"))
		}
	}
	return pool, placed
}

// place puts a workload on its pool, which is nil when it needs no GPU.
func (r *resolver) place(key string, given workloadConfig, workload *Workload, least Resources) (pool *Pool, placed bool) {
	r.checkImage(key+".image", given.Image)
	workload.Image, workload.GPUs, workload.HoldsSecret = given.Image, given.GPUs, r.isSecret(key)
	workload.Placement = r.plan.CPU
	if r.failed(key+".gpus", key+".pool", key+".replicas", key+".enabled") {
		return nil, false
	}
	if given.GPUs == 0 {
		r.plan.size(workload, nil, least)
		return nil, true
	}
	if pool = r.findPool(key+".pool", given.Pool); pool == nil {
		return nil, false
	}
	workload.Pool, workload.Placement = pool.Name, pool.Placement
	r.plan.size(workload, pool, least)

	if pool.tooOldForCUDA13() && (given.Image == DefaultLLMImage || given.Image == DefaultRLImage) {
		r.fail(key+".image", "the default, %s, needs a newer GPU than %s; use a T4 or newer, or set an image built on CUDA 12", given.Image, pool.GPU.Name)
	}
	needed := workload.Requests.plus(r.plan.sidecarOf(workload))
	switch {
	case pool.shared() && given.GPUs > 1:
		r.fail(key+".gpus", "%d is too many: a pod gets one share of pool %s's shared GPUs; use 1, or a pool without timeSharing and migPartition", given.GPUs, pool.Name)
	case pool.MaxUnitsPerPod > 0 && given.GPUs > pool.MaxUnitsPerPod:
		r.fail(key+".gpus", "%d is more than the %d on a node of pool %s; lower it, or raise %s", given.GPUs, pool.MaxUnitsPerPod, pool.Name, poolKey(pool.Name, "gpuCount"))
	case pool.Machine.VCPUs > 0 && !needed.fitsIn(pool.Usable):
		r.fail(poolKey(pool.Name, "machineType"), "%q leaves %s for pods, but %s needs %s; remove the key, or choose a larger machine",
			pool.Machine.Name, pool.Usable, key, least.plus(r.plan.sidecarOf(workload)))
	default:
		return pool, true
	}
	return nil, false
}

func (p Pool) tooOldForCUDA13() bool {
	return p.GPU.ComputeCapability > 0 && p.GPU.ComputeCapability < cuda13Capability
}

// findPool says nothing about a pool that exists but has problems of its own.
func (r *resolver) findPool(key, name string) *Pool {
	if i := slices.IndexFunc(r.plan.Pools, func(pool Pool) bool { return pool.Name == name }); i >= 0 {
		return &r.plan.Pools[i]
	}
	names := []string{MainPool}
	if r.plan.Google != nil {
		names = append(names, slices.Sorted(maps.Keys(r.config.Pools))...)
	}
	if !slices.Contains(names, name) {
		r.fail(key, "%q is not a GPU pool of this stack; %s", name, suggest(name, names))
	}
	return nil
}

func (r *resolver) checkImage(key, image string) {
	if image != "" && !imagePattern.MatchString(image) {
		r.fail(key, "%q is not an image; write it as REGISTRY/NAME:TAG, with the name in lower case and no empty part", image)
	}
}
