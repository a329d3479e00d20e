package settings

import (
	"cmp"
	"slices"
)

// The least that each kind of container is given.
var (
	llmLeast     = Resources{MilliCPU: 1000, MemoryMiB: 8192}
	trainerLeast = Resources{MilliCPU: 500, MemoryMiB: 4096}
	rlLeast      = Resources{MilliCPU: 500, MemoryMiB: 2048}
	gpuPodLeast  = Resources{MilliCPU: 100, MemoryMiB: 512}

	// DNS, metrics and the operator, which share the system pool with pods that have no GPU.
	clusterServices = Resources{MilliCPU: 1000, MemoryMiB: 1536}
)

// demand is what one pod asks of a pool.
type demand struct {
	units int
	least Resources
}

func (r *resolver) demandsOn(pool string) []demand {
	var demands []demand
	add := func(workload workloadConfig, least Resources) {
		if workload.Enabled && workload.GPUs > 0 && workload.Pool == pool {
			demands = append(demands, demand{workload.GPUs, least})
		}
	}
	add(r.config.LLM.workloadConfig, llmLeast)
	add(r.config.RL.workloadConfig, rlLeast)
	add(r.config.GPUPod.workloadConfig, gpuPodLeast)
	if r.config.Tuning.Enabled {
		demands = append(demands, demand{1, trainerLeast})
	}
	return demands
}

// sidecarOf is what the cluster adds to a workload's pod.
func (p *Plan) sidecarOf(workload *Workload) Resources {
	if workload.MountsModels {
		return p.Storage.Sidecar
	}
	return Resources{}
}

// size gives a GPU pod the share of the node that its GPUs are of the node's, since nothing else can use it.
func (p *Plan) size(workload *Workload, pool *Pool, least Resources) {
	if pool == nil || pool.Machine.VCPUs == 0 {
		roomy := Resources{MilliCPU: 2000, MemoryMiB: 4096}
		if workload.GPUs > 0 {
			roomy = Resources{MilliCPU: 4000, MemoryMiB: 32768}.share(workload.GPUs, 1)
		}
		workload.Requests, workload.Limits = least, roomy
		return
	}
	share := pool.Usable.share(workload.GPUs, pool.UnitsPerNode).minus(p.sidecarOf(workload))
	workload.Requests = share.atLeast(least)
	workload.Limits = workload.Requests
}

// room is an amount of everything that a pod takes from a node.
type room struct {
	units int
	Resources
}

// podsOn lists what the workloads' pods take on one pool; "" is the system pool.
func (p *Plan) podsOn(pool string, workloads []keyedWorkload) []room {
	var pods []room
	if pool == "" {
		pods = append(pods, room{0, clusterServices})
	}
	for _, workload := range workloads {
		if workload.Pool == pool {
			pod := room{workload.GPUs, workload.Requests.plus(p.sidecarOf(workload.Workload))}
			pods = append(pods, slices.Repeat([]room{pod}, workload.Replicas)...)
		}
	}
	return pods
}

// nodesNeeded packs pods onto nodes, largest first. A node of unknown size is limited by its units alone.
func nodesNeeded(pods []room, node room) int {
	slices.SortStableFunc(pods, func(a, b room) int { return cmp.Or(b.units-a.units, b.MemoryMiB-a.MemoryMiB) })
	var free []room
	for _, pod := range pods {
		i := slices.IndexFunc(free, func(left room) bool {
			return pod.units <= left.units && (node.MilliCPU == 0 || pod.fitsIn(left.Resources))
		})
		if i < 0 {
			i, free = len(free), append(free, node)
		}
		free[i] = room{free[i].units - pod.units, free[i].minus(pod.Resources)}
	}
	return len(free)
}

// checkPoolCeilings refuses workloads that the pools could never hold together.
func (r *resolver) checkPoolCeilings() {
	if r.plan.Google == nil {
		return
	}
	workloads := r.plan.workloads()
	for _, pool := range r.plan.Pools {
		if needed := nodesNeeded(r.plan.podsOn(pool.Name, workloads), room{pool.UnitsPerNode, pool.Usable}); needed > pool.MaxNodes {
			onPool := slices.DeleteFunc(slices.Clone(workloads), func(w keyedWorkload) bool { return w.Pool != pool.Name })
			r.fail(poolKey(pool.Name, "maxNodes"), "%d is too few for %s, which take %d nodes of %s; raise it, or lower or turn off one of them",
				pool.MaxNodes, describeGPUUse(onPool), needed, plural(pool.UnitsPerNode, "GPU"))
		}
	}
	system := r.plan.Google.System
	if needed := nodesNeeded(r.plan.podsOn("", workloads), room{0, usable(system.Machine)}); needed > system.MaxNodes {
		r.fail("rl.replicas", "%d take %d nodes of the system pool, which grows to %d; lower it, or set rl.gpus to use a GPU pool",
			r.config.RL.Replicas, needed, system.MaxNodes)
	}
}
