package settings

import (
	"cmp"
	"slices"

	"gke-gpu-platform/catalog"
)

// The least that each kind of container is allowed to use.
var (
	llmLeast     = Resources{MilliCPU: 1000, MemoryMiB: 8192}
	trainerLeast = Resources{MilliCPU: 500, MemoryMiB: 4096}
	rlLeast      = Resources{MilliCPU: 500, MemoryMiB: 2048}
	gpuPodLeast  = Resources{MilliCPU: 100, MemoryMiB: 512}

	// DNS, metrics and the operator, which share the system pool with pods that have no GPU.
	clusterServices = Resources{MilliCPU: 750, MemoryMiB: 1024}
)

// The percent of its share that a pod requests. The rest is room for DaemonSets that we don't know of.
const requestedCPUPercent, requestedMemoryPercent = 75, 90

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

// peak is what a node's pods may use between them; usable is what they may request.
func peak(machine catalog.Machine) Resources {
	return Resources{MilliCPU: machine.PeakMilliCPU(), MemoryMiB: machine.PeakMemoryMiB()}
}

// size lets a GPU pod use the share of the node that its GPUs are of the node's, and requests a part of it.
// The operator sizes a training pod in the same way.
func (p *Plan) size(workload *Workload, pool *Pool, least Resources) {
	if pool == nil || pool.Machine.VCPUs == 0 {
		roomy := Resources{MilliCPU: 2000, MemoryMiB: 4096}
		if workload.GPUs > 0 {
			roomy = Resources{MilliCPU: 4000, MemoryMiB: 32768}.share(workload.GPUs, 1)
		}
		workload.Requests, workload.Limits = least, roomy
		return
	}
	sidecar, most := p.sidecarOf(workload), peak(pool.Machine)
	// Idle CPU can be lent and taken back; memory can't.
	workload.Limits = most.share(workload.GPUs, pool.UnitsPerNode).minus(sidecar).atLeast(least)
	workload.Limits.MilliCPU = max(workload.Limits.MilliCPU, most.MilliCPU)

	needed, share := least.plus(sidecar), pool.Usable.share(workload.GPUs, pool.UnitsPerNode)
	if !needed.fitsIn(most) {
		workload.Requests = least // place refuses it.
		return
	}
	part := Resources{share.MilliCPU * requestedCPUPercent / 100, share.MemoryMiB * requestedMemoryPercent / 100}
	// On a thinly sliced node the least is more than the share. The pod then requests the fraction
	// of the node that it needs, so that the scheduler puts there as many as the node can serve.
	fraction := Resources{needed.MilliCPU * pool.Usable.MilliCPU / most.MilliCPU, needed.MemoryMiB * pool.Usable.MemoryMiB / most.MemoryMiB}
	workload.Requests = part.atLeast(fraction).minus(sidecar).atLeast(Resources{1, 1})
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
		r.warnIfTooSmallToTune(pool)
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

// warnIfTooSmallToTune refuses nothing, since the pool may be meant for other pods.
func (r *resolver) warnIfTooSmallToTune(pool Pool) {
	if needed := trainerLeast.plus(r.plan.Storage.Sidecar); r.config.Tuning.Enabled && pool.Machine.VCPUs > 0 && !needed.fitsIn(peak(pool.Machine)) {
		r.warn(poolKey(pool.Name, "machineType"), "%q leaves %s for pods, but a tuning run needs %s; tune on another pool, or choose a larger machine",
			pool.Machine.Name, pool.Usable, needed)
	}
}
