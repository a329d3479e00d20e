package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/crds"
	"gke-gpu-platform/settings"
)

// export gives every output in every stack. One that does not apply is empty.
func export(ctx *pulumi.Context, plan *settings.Plan, p platform) {
	buckets := pulumi.StringMap{}
	if p.cluster != nil {
		buckets = p.cluster.Buckets
	}
	ctx.Export("kubeconfig", p.access.Kubeconfig)
	ctx.Export("cluster_name", p.access.ClusterName)
	ctx.Export("llm_namespace", pulumi.String(plan.Namespaces[0].Name))
	ctx.Export("llm_endpoint", pulumi.String(p.workloads.LLMEndpoint))
	ctx.Export("gpu_pod_name", p.workloads.GPUPodName)
	ctx.Export("rl_service_ip", p.workloads.RLServiceIP)
	ctx.Export("crd_name", pulumi.String(crds.Name))
	ctx.Export("model_tuning_instance_name", pulumi.String(p.workloads.SampleName))
	ctx.Export("gpu_pools", pulumi.ToMap(poolsOutput(plan)))
	ctx.Export("estimated_cost", pulumi.ToMap(costOutput(plan)))
	ctx.Export("required_gcp_quota", pulumi.ToIntMap(plan.RequiredQuota))
	ctx.Export("model_buckets", buckets)
}

func poolsOutput(plan *settings.Plan) map[string]any {
	pools := map[string]any{}
	for _, pool := range plan.Pools {
		if plan.Google == nil {
			pools[pool.Name] = map[string]any{"nodeSelector": pool.Placement.NodeSelector, "runtimeClass": pool.Placement.RuntimeClass}
			continue
		}
		pools[pool.Name] = map[string]any{
			"gpuType": pool.GPU.Name, "gpuCount": pool.Machine.GPUs, "machineType": pool.Machine.Name,
			"minNodes": pool.MinNodes, "maxNodes": pool.MaxNodes, "gpuZones": pool.Zones,
			"capacity": string(pool.Capacity), "reservation": pool.Reservation,
			"timeSharing": pool.TimeSharing, "migPartition": pool.MIGPartition, "diskSizeGb": pool.DiskSizeGB,
			"unitsPerNode": pool.UnitsPerNode, "nodeSelector": pool.Placement.NodeSelector,
		}
	}
	return pools
}

func costOutput(plan *settings.Plan) map[string]any {
	cost := plan.Cost
	output := map[string]any{"basis": cost.Basis, "unpriced": cost.Unpriced}
	if plan.Google != nil {
		output["idle"], output["running"], output["max"], output["date"] = cost.Idle, cost.Running, cost.Max, cost.Date
	}
	return output
}
