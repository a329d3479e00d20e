package settings

import (
	"cmp"
	"slices"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/words"
)

var (
	trainerMinimum = Resources(contract.TrainerMinimum)
	// DNS, metrics and the operator, which share the system pool with pods that have no GPU.
	clusterServices = Resources{MilliCPU: 750, MemoryMiB: 1024}
)

// podSize is an amount of everything that a pod takes from a node: GPUs, CPU and memory.
type podSize struct {
	units int
	Resources
}

// minimumsOn gives the least that each kind of pod on a pool needs. It reads the config, since the plan has no workloads when machines are chosen.
func (r *resolver) minimumsOn(pool string) (pods []podSize) {
	for _, section := range r.config.workloadSections() {
		if given := section.common(); *given.Enabled && *given.GPUs > 0 && cmp.Or(given.Pool, r.config.DefaultPool) == pool {
			pods = append(pods, podSize{*given.GPUs, section.minimum()})
		}
	}
	if *r.config.Tuning.Enabled {
		pods = append(pods, podSize{1, trainerMinimum})
	}
	return pods
}

// sidecarOf is what the cluster adds to a workload's pod.
func (p *Plan) sidecarOf(workload *Workload) Resources {
	if workload.MountsModels {
		return p.Storage.Sidecar
	}
	return Resources{}
}

// peak is the CPU and memory that a node's pods may use together. It is more than usable, which is what they may request.
func peak(machine catalog.Machine) Resources {
	return Resources{MilliCPU: machine.PeakMilliCPU(), MemoryMiB: machine.PeakMemoryMiB()}
}

// size sets a workload's requests and limits. On a node of known size, it follows the same rule as the operator does for a run.
func (p *Plan) size(workload *Workload, pool *Pool, minimum Resources) {
	workload.Requests = minimum
	switch {
	case workload.GPUs == 0:
		workload.Limits = Resources{MilliCPU: 2000, MemoryMiB: 4096}
	case pool.Machine.VCPUs == 0:
		workload.Limits = Resources{MilliCPU: 4000, MemoryMiB: 32768}.share(workload.GPUs, 1)
	default:
		node := contract.Pool{Amount: contract.Amount(pool.Usable), UnitsPerNode: pool.UnitsPerNode}
		request, limit := node.ContainerSize(workload.GPUs, contract.Amount(minimum), contract.Amount(p.sidecarOf(workload)))
		workload.Requests, workload.Limits = Resources(request), Resources(limit)
	}
}

// poolsWithSystem lists every node pool on GKE, the system pool first.
func (p *Plan) poolsWithSystem() []Pool {
	return append([]Pool{{Nodes: p.Google.System, Usable: usable(p.Google.System.Machine)}}, p.Pools...)
}

func onPool(pool Pool, workloads []ListedWorkload) []ListedWorkload {
	return slices.DeleteFunc(workloads, func(workload ListedWorkload) bool { return cmp.Or(workload.Pool, SystemPool) != pool.Name })
}

// nodesNeeded packs the workloads' pods onto a pool's nodes, largest first. A node of unknown size is limited by its GPUs alone.
func (p *Plan) nodesNeeded(pool Pool, workloads []ListedWorkload) int {
	var pods, freeOnNode []podSize
	if pool.Name == SystemPool {
		pods = append(pods, podSize{0, clusterServices})
	}
	for _, workload := range onPool(pool, workloads) {
		pod := podSize{workload.GPUs, workload.Requests.plus(p.sidecarOf(workload.Workload))}
		pods = append(pods, slices.Repeat([]podSize{pod}, workload.Replicas)...)
	}
	slices.SortStableFunc(pods, func(a, b podSize) int { return cmp.Or(b.units-a.units, b.MemoryMiB-a.MemoryMiB) })
	for _, pod := range pods {
		i := slices.IndexFunc(freeOnNode, func(free podSize) bool {
			return pod.units <= free.units && (pool.Usable.MilliCPU == 0 || pod.fitsIn(free.Resources))
		})
		if i < 0 {
			i, freeOnNode = len(freeOnNode), append(freeOnNode, podSize{pool.UnitsPerNode, pool.Usable})
		}
		freeOnNode[i] = podSize{freeOnNode[i].units - pod.units, freeOnNode[i].minus(pod.Resources)}
	}
	return len(freeOnNode)
}

func (r onGKE) checkCapacity() {
	for _, pool := range r.plan.Pools {
		r.warnIfTooSmallToTune(pool)
	}
	for _, pool := range r.plan.poolsWithSystem() {
		workloads := onPool(pool, r.plan.Workloads())
		switch needed := r.plan.nodesNeeded(pool, workloads); {
		case needed <= pool.MaxNodes:
		case pool.Name == SystemPool:
			largest := slices.MaxFunc(workloads, func(a, b ListedWorkload) int { return a.Replicas - b.Replicas })
			r.Fail(largest.Key+".replicas", "%d take %d nodes of the system pool, which grows to %d; lower it, or set %s.gpus to use a GPU pool",
				largest.Replicas, needed, pool.MaxNodes, largest.Key)
		default:
			r.Fail(poolKey(pool.Name, "maxNodes"), "%d is too few for %s, which take %d nodes of %s; raise it, or lower or turn off one of them",
				pool.MaxNodes, describeGPUUse(workloads), needed, words.Plural(pool.UnitsPerNode, "GPU"))
		}
	}
}

// warnIfTooSmallToTune refuses nothing, since the pool may be meant for other pods.
func (r *resolver) warnIfTooSmallToTune(pool Pool) {
	if needed := trainerMinimum.plus(r.plan.Storage.Sidecar); *r.config.Tuning.Enabled && pool.Machine.VCPUs > 0 && !needed.fitsIn(peak(pool.Machine)) {
		r.Warn(poolKey(pool.Name, "machineType"), "%q leaves %s for pods, but a tuning run needs %s; tune on another pool, or choose a larger machine",
			pool.Machine.Name, pool.Usable, needed)
	}
}
