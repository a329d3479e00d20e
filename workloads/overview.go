package workloads

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// overview leaves in the cluster what `make status` and `make verify` can't see from its objects: prices, and what should be there.
func (b *builder) overview() error {
	plan := b.plan
	overview, secret := contract.Overview{Paused: plan.Paused, OtherHourly: roundPrice(plan.OtherHourly), Deployments: apps(plan)}, false
	pools := plan.Pools
	if plan.Google != nil {
		pools = append(slices.Clone(pools), settings.Pool{Nodes: plan.Google.System, Placement: plan.CPU})
	}
	for _, pool := range pools {
		overview.Pools = append(overview.Pools, contract.PoolOverview{
			Name: pool.Name, NodeSelector: pool.Placement.NodeSelector, Machine: pool.Machine.Name, GPUType: pool.GPU.Name,
			MaxNodes: pool.MaxNodes, NodeHourly: roundPrice(pool.NodeHourly()),
		})
	}
	for _, llm := range plan.Models {
		secret = secret || llm.HoldsSecret
		overview.Models = append(overview.Models, contract.ModelOverview{
			Name: cmp.Or(append(slices.Clone(llm.Names), llm.Base)...), Deployment: cmp.Or(llm.App, llmApp), Pool: llm.Pool,
			Adapters: slices.Sorted(maps.Keys(llm.Adapters)), Scales: llm.MaxReplicas > 0,
		})
	}
	if plan.RL != nil && plan.RL.BuiltIn {
		overview.Agent = rlApp
	}
	if plan.Tuning != nil {
		overview.SystemDeployments = []string{operatorApp}
	}
	if plan.Kueue != nil && plan.Kueue.Image != "" {
		overview.SystemDeployments = append(overview.SystemDeployments, contract.KueueName)
	}
	meta := objectMeta(b.main.name, "")
	meta.Labels = pulumi.StringMap{contract.OverviewLabel: pulumi.String("true")}
	_, err := b.configMap("overview", meta, pulumi.StringMap{contract.OverviewKey: layer.SecretIf(secret, pulumi.String(toJSON(overview)))})
	return err
}

// shareOf counts the stack's Deployments as a guarantee of the main namespace, as the operator does.
func (b *builder) shareOf(t *tenant) contract.Share {
	share := contract.Share{Retired: t.Retired}
	if b.plan.Kueue == nil {
		return share
	}
	share.Guarantee = map[string]int{}
	maps.Copy(share.Guarantee, t.Guarantee)
	for _, pool := range b.plan.Pools {
		if b.isMain(t) && pool.ReservedUnits > share.Guarantee[pool.Name] {
			share.Guarantee[pool.Name] = pool.ReservedUnits
		}
	}
	return share
}
