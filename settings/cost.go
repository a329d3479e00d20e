package settings

import (
	"gke-gpu-platform/settings/internal/cost"
	"gke-gpu-platform/settings/internal/words"
)

// Cost is an estimate in whole US dollars a month. It is all zero on an existing cluster.
type Cost = cost.Estimate

// NodeHourly is what one of the pool's nodes costs an hour, in US dollars, or 0 when that is unknown.
func (p Pool) NodeHourly() float64 { return p.priced().NodeHourly() }

func (p Pool) priced() cost.Pool {
	return cost.Pool{
		Name: p.Name, Machine: p.Machine, GPU: p.GPU, Capacity: string(p.Capacity), IsSpot: p.Capacity == Spot,
		DiskType: p.DiskType, DiskSizeGB: p.DiskSizeGB, MinNodes: p.MinNodes, MaxNodes: p.MaxNodes,
	}
}

func (r onGKE) estimateCost() {
	plan, loadBalancers := &r.plan, 0
	gateway := ListedWorkload{Workload: &Workload{}}
	if plan.Gateway != nil {
		gateway.Replicas, gateway.Requests, gateway.HasLoadBalancer = plan.Gateway.Replicas, plan.Gateway.Requests, plan.Gateway.Expose != InCluster
	}
	kueue := ListedWorkload{Workload: &Workload{}}
	if plan.Kueue != nil && plan.Kueue.Image != "" {
		kueue.Replicas, kueue.Requests = 1, KueueRequests
	}
	var pools []cost.Pool
	for _, pool := range plan.poolsWithSystem() {
		priced := pool.priced()
		nodesFor := func(deployments []ListedWorkload) int {
			return min(max(pool.MinNodes, plan.nodesNeeded(pool, append(deployments, gateway, kueue))), pool.MaxNodes)
		}
		priced.RunningNodes, priced.AwakeNodes = nodesFor(plan.Deployments()), nodesFor(plan.awake(everyOne))
		pools = append(pools, priced)
	}
	for _, workload := range append(plan.Workloads(), gateway) {
		if workload.HasLoadBalancer {
			loadBalancers++
		}
	}
	plan.Cost, plan.RequiredQuota = cost.Of(pools, loadBalancers, !plan.Google.Network.WithoutNAT), cost.RequiredQuota(pools)
	plan.OtherHourly = cost.BesidesNodes(pools, loadBalancers, !plan.Google.Network.WithoutNAT)
	if plan.Gateway.IsPublic() {
		plan.RequiredQuota["SSL_CERTIFICATES"], plan.RequiredQuota["TARGET_HTTPS_PROXIES"], plan.RequiredQuota["URL_MAPS"] = 1, 1, 1
	}

	if budget := plan.Google.Budget; budget != nil && budget.Monthly < plan.Cost.Running {
		r.Warn("budget.monthly", "$%d is less than the $%d that the stack is estimated to cost, so it will warn every month", budget.Monthly, plan.Cost.Running)
	}
	// Pausing is how to stop paying, so the budget must not stand in its way.
	complain := r.Fail
	if plan.Paused {
		complain = func(key, format string, args ...any) {
			r.Warn(key, format+". Until then, the stack can't be unpaused", args...)
		}
	}
	switch budget := r.config.MaxMonthlyCost; {
	case budget == nil:
	case len(plan.Cost.Unpriced) > 0:
		complain("maxMonthlyCost", "$%d cannot be checked: the catalog has no price for %s; remove the key, or use a machine that has one",
			*budget, words.OneOf(plan.Cost.Unpriced))
	case plan.Cost.Max > *budget:
		complain("maxMonthlyCost", "$%d is less than the $%d that the stack would cost with every pool at maxNodes; raise it, lower maxNodes, or use a cheaper GPU",
			*budget, plan.Cost.Max)
	}
}
