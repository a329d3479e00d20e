package workload

import (
	"cmp"
	"slices"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/pools"
)

// clusterServices are DNS, metrics and the operator, which share the system pool with pods that have no GPU.
var clusterServices = pools.Resources{MilliCPU: 750, MemoryMiB: 1024}

// size sets a workload's requests and limits. On a node of known size, it follows the same rule as the operator does for a run.
func (c Cluster) size(workload *Workload, pool *pools.Pool, minimum pools.Resources) {
	workload.Requests = minimum
	switch {
	case workload.GPUs == 0:
		workload.Limits = pools.Resources{MilliCPU: 2000, MemoryMiB: 4096}
	case pool.Machine.VCPUs == 0:
		workload.Limits = pools.Resources{MilliCPU: 4000, MemoryMiB: 32768}.Share(workload.GPUs, 1)
	default:
		node := contract.Pool{Amount: contract.Amount(pool.Usable), UnitsPerNode: pool.UnitsPerNode}
		sidecar := c.Storage.SidecarOf(workload)
		request, limit := node.ContainerSize(workload.GPUs, contract.Amount(minimum), contract.Amount(sidecar))
		workload.Requests, workload.Limits = pools.Resources(request), pools.Resources(limit)
	}
}

// NodesNeeded packs the workloads' pods onto a pool's nodes, largest first.
// A node of unknown size is limited by its GPUs alone.
func NodesNeeded(pool pools.Pool, workloads []Listed, storage Storage) int {
	var pods, freeOnNode []pools.PodSize
	if pool.Name == pools.SystemPool {
		pods = append(pods, pools.PodSize{Resources: clusterServices})
	}
	for _, workload := range OnPool(pool, workloads) {
		requests := workload.Requests.Plus(storage.SidecarOf(workload.Workload))
		pod := pools.PodSize{Units: workload.GPUs, Resources: requests}
		pods = append(pods, slices.Repeat([]pools.PodSize{pod}, workload.Replicas)...)
	}
	slices.SortStableFunc(pods,
		func(a, b pools.PodSize) int { return cmp.Or(b.Units-a.Units, b.MemoryMiB-a.MemoryMiB) })
	for _, pod := range pods {
		i := slices.IndexFunc(freeOnNode, func(free pools.PodSize) bool {
			return pod.Units <= free.Units && (pool.Usable.MilliCPU == 0 || pod.FitsIn(free.Resources))
		})
		if i < 0 {
			i = len(freeOnNode)
			freeOnNode = append(freeOnNode, pools.PodSize{Units: pool.UnitsPerNode, Resources: pool.Usable})
		}
		freeOnNode[i].Units -= pod.Units
		freeOnNode[i].Resources = freeOnNode[i].Minus(pod.Resources)
	}
	return len(freeOnNode)
}
