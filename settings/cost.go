package settings

import (
	"gke-gpu-platform/settings/internal/cost"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
	"gke-gpu-platform/settings/workload"
)

// Cost is an estimate in whole US dollars a month. It is all zero on an existing cluster.
type Cost = cost.Estimate

// estimateCost gives the plan's Cost, OtherHourly and RequiredQuota.
func estimateCost(plan *Plan) (estimate Cost, otherHourly float64, quota map[string]int) {
	if plan.Google == nil {
		return Cost{Basis: "Not estimated on an existing cluster.", Unpriced: []string{"the existing cluster"}}, 0, nil
	}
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
		priced := pool.Priced()
		nodesFor := func(deployments []ListedWorkload) int {
			needed := workload.NodesNeeded(pool, append(deployments, gateway, kueue), plan.Storage)
			return min(max(pool.MinNodes, needed), pool.MaxNodes)
		}
		priced.RunningNodes, priced.AwakeNodes = nodesFor(plan.Deployments()), nodesFor(plan.awake(everyOne))
		pools = append(pools, priced)
	}
	loadBalancers, hasNAT := 0, !plan.Google.Network.WithoutNAT
	for _, listed := range append(plan.Workloads(), gateway) {
		if listed.HasLoadBalancer {
			loadBalancers++
		}
	}
	quota = cost.RequiredQuota(pools)
	if plan.Gateway.IsPublic() {
		quota["SSL_CERTIFICATES"], quota["TARGET_HTTPS_PROXIES"], quota["URL_MAPS"] = 1, 1, 1
	}
	return cost.Of(pools, loadBalancers, hasNAT), cost.BesidesNodes(pools, loadBalancers, hasNAT), quota
}

// checkBudgets compares the estimate with budget.monthly and maxMonthlyCost.
func checkBudgets(r *decode.Report, plan *Plan, maxMonthlyCost *int) {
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
	switch budget := maxMonthlyCost; {
	case budget == nil:
	case len(plan.Cost.Unpriced) > 0:
		complain("maxMonthlyCost", "$%d cannot be checked: the catalog has no price for %s; remove the key, or use a machine that has one",
			*budget, words.OneOf(plan.Cost.Unpriced))
	case plan.Cost.Max > *budget:
		complain("maxMonthlyCost", "$%d is less than the $%d that the stack would cost with every pool at maxNodes; raise it, lower maxNodes, or use a cheaper GPU",
			*budget, plan.Cost.Max)
	}
}
