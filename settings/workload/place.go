package workload

import (
	"maps"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/pools"
)

// The default images of the workloads that are built on CUDA 13.
const (
	DefaultLLMImage = "vllm/vllm-openai:v0.30.0"
	DefaultRLImage  = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime" // has the PyTorch that the built-in agent needs
)

var cuda13Images = []string{DefaultLLMImage, DefaultRLImage}

// Cluster is what workloads are placed on.
type Cluster struct {
	Pools   pools.Set
	CPU     pools.Placement // where pods without a GPU go
	Storage Storage
}

// PlaceDeployment sets a workload's replicas and variables, and then calls Place.
func (c Cluster) PlaceDeployment(
	r *decode.Report, key string, given DeploymentConfig, workload *Workload, minimum pools.Resources,
) (*pools.Pool, bool) {
	workload.Replicas = *given.Replicas
	// With one replica a rolling update is an outage anyway, and the old pod would hold GPU quota that the GPU Pod needs.
	workload.ReplaceAtOnce = *given.GPUs > 0 && workload.Replicas <= 1
	workload.Env = map[string]decode.Secret{}
	for _, name := range slices.Sorted(maps.Keys(given.Env)) {
		if !check.IsEnvName(name) {
			r.Fail(key+".env."+name, "%q is not a variable's name; use letters, digits and underscores, with no digit first", name)
		}
		workload.Env[name] = decode.Secret(given.Env[name])
	}
	pool, placed := c.Place(r, key, given.WorkloadConfig, workload, minimum)
	// If the user sets LD_LIBRARY_PATH, the driver's folders are added after it, so that CUDA still finds them.
	own, isSet := workload.Env[pools.LibraryPathName]
	if drivers := workload.Placement.Env[pools.LibraryPathName]; isSet && drivers != "" {
		workload.Env[pools.LibraryPathName] = decode.Secret(strings.TrimPrefix(string(own)+":"+drivers, ":"))
	}
	return pool, placed
}

// Place sizes a workload and puts it on its pool, which is nil when it needs no GPU.
// Set the workload's MountsModels first, since the volume's sidecar needs room too.
func (c Cluster) Place(
	r *decode.Report, key string, given WorkloadConfig, workload *Workload, minimum pools.Resources,
) (pool *pools.Pool, placed bool) {
	check.Image(r, key+".image", given.Image)
	workload.Image, workload.GPUs, workload.HoldsSecret = given.Image, *given.GPUs, r.IsSecret(key)
	workload.Placement = c.CPU
	if r.Failed(key+".gpus", key+".pool", key+".replicas", key+".enabled") {
		return nil, false
	}
	if workload.GPUs == 0 {
		c.size(workload, nil, minimum)
		return nil, true
	}
	if pool = c.Pools.Find(r, key+".pool", given.Pool); pool == nil {
		return nil, false
	}
	workload.Pool, workload.Placement = pool.Name, pool.Placement
	c.size(workload, pool, minimum)

	if pool.TooOldForCUDA13() && slices.Contains(cuda13Images, given.Image) {
		r.Fail(key+".image", "the default, %s, needs a newer GPU than %s; use a T4 or newer, or set an image built on CUDA 12", given.Image, pool.GPU.Name)
	}
	sidecar := c.Storage.SidecarOf(workload)
	needed, requested := minimum.Plus(sidecar), workload.Requests.Plus(sidecar)
	switch {
	case pool.IsShared() && workload.GPUs > 1:
		r.Fail(key+".gpus", "%d is too many: a pod gets one share of pool %s's shared GPUs; use 1, or a pool without timeSharing and migPartition", workload.GPUs, pool.Name)
	case pool.MaxUnitsPerPod > 0 && workload.GPUs > pool.MaxUnitsPerPod:
		r.Fail(key+".gpus", "%d is more than the %d on a node of pool %s; lower it, or raise %s",
			workload.GPUs, pool.MaxUnitsPerPod, pool.Name, pools.Key(pool.Name, "gpuCount"))
	case pool.Machine.VCPUs > 0 && (!needed.FitsIn(pools.Peak(pool.Machine)) || !requested.FitsIn(pool.Usable)):
		r.Fail(pools.Key(pool.Name, "machineType"),
			"%q leaves %s for pods, but %s needs %s; remove the key, or choose a larger machine",
			pool.Machine.Name, pool.Usable, key, needed)
	default:
		return pool, true
	}
	return nil, false
}
