package tuning

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	"gke-gpu-platform/workloads/tenants"
)

// platformDocument resolves once the Secrets have their names.
func platformDocument(s objects.Scope, namespaces tenants.Tenants) pulumi.StringOutput {
	none, hfTokens, pullSecrets := pulumi.StringInput(pulumi.String("")), pulumi.StringMap{}, pulumi.StringMap{}
	for _, t := range namespaces.All {
		hfTokens[t.Name], pullSecrets[t.Name] = cmp.Or(t.HFTokenSecret, none), cmp.Or(t.PullSecret, none)
	}
	return pulumi.All(hfTokens, pullSecrets).ApplyT(func(secrets []any) (string, error) {
		document, err := json.Marshal(describePlatform(s.Plan, secrets[0].(map[string]string), secrets[1].(map[string]string)))
		return string(document), err
	}).(pulumi.StringOutput)
}

// describePlatform takes the Secrets' names by namespace.
func describePlatform(plan *settings.Plan, hfTokens, pullSecrets map[string]string) contract.Platform {
	document := contract.Platform{
		Paused: plan.Paused, TrainerImage: plan.Tuning.TrainerImage,
		PodAnnotations: plan.Storage.PodAnnotations, Sidecar: contract.Amount(plan.Storage.Sidecar),
		Pools: map[string]contract.Pool{}, Namespaces: map[string]contract.Namespace{},
	}
	for _, pool := range plan.Pools {
		document.Pools[pool.Name] = contract.Pool{
			GPUType: pool.GPU.Name, NodeSelector: pool.Placement.NodeSelector,
			Tolerations:  objects.TolerationsOf(pool.Placement),
			RuntimeClass: pool.Placement.RuntimeClass, Env: pool.Placement.Env,
			UnitsPerNode: pool.UnitsPerNode, MaxUnitsPerPod: pool.MaxUnitsPerPod, UnitMemoryGiB: pool.UnitMemoryGiB,
			MaxNodes: pool.MaxNodes, ReservedGPUs: pool.ReservedUnits, Amount: contract.Amount(pool.Usable),
		}
	}
	for _, namespace := range plan.Namespaces {
		document.Namespaces[namespace.Name] = contract.Namespace{
			ServiceAccount: namespace.ServiceAccount, ReservedGPUs: namespace.ReservedGPUs,
			HFTokenSecret: hfTokens[namespace.Name], ImagePullSecret: pullSecrets[namespace.Name],
		}
	}
	return document
}

func platformDetails(plan *settings.Plan) string {
	document := contract.Details{
		MainNamespace:   plan.Namespaces[0].Name,
		OwnTrainerImage: plan.Tuning.TrainerImage != settings.DefaultTrainerImage,
		ReplicaGPUs:     map[string][]int{},
		Apps:            objects.Apps(plan),
		Labels:          plan.Labels,
		NodeHourly:      map[string]float64{},
		Gateway:         plan.Gateway != nil,
		Fallbacks:       map[string]contract.Fallback{},
	}
	if plan.Kueue != nil {
		document.Kueue = &contract.Kueue{Queue: contract.DefaultQueue, Guarantees: map[string]map[string]int{}, SharedGPUs: plan.Kueue.SharedGPUs}
		if plan.Kueue.Image == "" {
			document.Kueue.Queue = contract.NamedQueue
		}
		for _, namespace := range plan.Namespaces {
			if len(namespace.Guarantee) > 0 {
				document.Kueue.Guarantees[namespace.Name] = namespace.Guarantee
			}
		}
	}
	if plan.DefaultPool != settings.MainPool {
		document.DefaultPool = plan.DefaultPool
	}
	for _, namespace := range plan.Namespaces {
		if namespace.Retired {
			document.Retired = append(document.Retired, namespace.Name)
		}
	}
	for _, pool := range plan.Pools {
		if pool.Fallback.Pool != "" {
			document.Fallbacks[pool.Name] = pool.Fallback
		}
		if price := pool.NodeHourly(); price > 0 {
			document.NodeHourly[pool.Name] = objects.RoundPrice(price)
		}
	}
	for _, workload := range plan.Deployments() {
		if workload.GPUs > 0 && workload.Replicas > 0 {
			document.ReplicaGPUs[workload.Pool] = append(document.ReplicaGPUs[workload.Pool], slices.Repeat([]int{workload.GPUs}, workload.Replicas)...)
		}
	}
	return objects.ToJSON(document)
}
