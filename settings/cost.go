package settings

import (
	"gke-gpu-platform/settings/internal/cost"
	"gke-gpu-platform/settings/internal/words"
)

// Cost is an estimate in whole US dollars a month. It is all zero on an existing cluster.
type Cost = cost.Estimate

func (r onGKE) estimateCost() {
	plan, loadBalancers := &r.plan, 0
	var pools []cost.Pool
	for _, pool := range plan.poolsWithSystem() {
		pools = append(pools, cost.Pool{
			Name: pool.Name, Machine: pool.Machine, GPU: pool.GPU, Capacity: string(pool.Capacity), IsSpot: pool.Capacity == Spot,
			DiskType: pool.DiskType, DiskSizeGB: pool.DiskSizeGB,
			MinNodes: pool.MinNodes, RunningNodes: max(pool.MinNodes, plan.nodesNeeded(pool, plan.Deployments())), MaxNodes: pool.MaxNodes,
		})
	}
	for _, workload := range plan.Workloads() {
		if workload.HasLoadBalancer {
			loadBalancers++
		}
	}
	plan.Cost, plan.RequiredQuota = cost.Of(pools, loadBalancers), cost.RequiredQuota(pools)

	switch budget := r.config.MaxMonthlyCost; {
	case budget == nil:
	case len(plan.Cost.Unpriced) > 0:
		r.Fail("maxMonthlyCost", "$%d cannot be checked: the catalog has no price for %s; remove the key, or use a machine that has one",
			*budget, words.OneOf(plan.Cost.Unpriced))
	case plan.Cost.Max > *budget:
		r.Fail("maxMonthlyCost", "$%d is less than the $%d that the stack would cost with every pool at maxNodes; raise it, lower maxNodes, or use a cheaper GPU",
			*budget, plan.Cost.Max)
	}
}
