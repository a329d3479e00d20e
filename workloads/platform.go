package workloads

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// platformDocument resolves once the Secrets have their generated names.
func (b *builder) platformDocument() pulumi.StringOutput {
	none := pulumi.StringInput(pulumi.String(""))
	return pulumi.All(cmp.Or(b.hfToken, none), cmp.Or(b.pullSecret, none)).ApplyT(func(secrets []any) (string, error) {
		document, err := json.Marshal(describePlatform(b.plan, secrets[0].(string), secrets[1].(string)))
		return string(document), err
	}).(pulumi.StringOutput)
}

func describePlatform(plan *settings.Plan, hfTokenSecret, imagePullSecret string) contract.Platform {
	document := contract.Platform{
		Paused: plan.Paused, TrainerImage: plan.Tuning.TrainerImage,
		PodAnnotations: plan.Storage.PodAnnotations, Sidecar: contract.Amount(plan.Storage.Sidecar),
		Pools: map[string]contract.Pool{}, Namespaces: map[string]contract.Namespace{},
	}
	for _, pool := range plan.Pools {
		document.Pools[pool.Name] = contract.Pool{
			GPUType: pool.GPU.Name, NodeSelector: pool.Placement.NodeSelector, Tolerations: tolerationsOf(pool.Placement),
			RuntimeClass: pool.Placement.RuntimeClass, Env: pool.Placement.Env,
			UnitsPerNode: pool.UnitsPerNode, MaxUnitsPerPod: pool.MaxUnitsPerPod, UnitMemoryGiB: pool.UnitMemoryGiB,
			MaxNodes: pool.MaxNodes, ReservedGPUs: pool.ReservedUnits, Amount: contract.Amount(pool.Usable),
		}
	}
	for i, namespace := range plan.Namespaces {
		entry := contract.Namespace{ServiceAccount: namespace.ServiceAccount, ReservedGPUs: namespace.ReservedGPUs}
		if i == 0 {
			entry.HFTokenSecret, entry.ImagePullSecret = hfTokenSecret, imagePullSecret
		}
		document.Namespaces[namespace.Name] = entry
	}
	return document
}

func platformDetails(plan *settings.Plan) string {
	document := contract.Details{
		MainNamespace:   plan.Namespaces[0].Name,
		OwnTrainerImage: plan.Tuning.TrainerImage != settings.DefaultTrainerImage,
		ReplicaGPUs:     map[string][]int{},
	}
	for _, workload := range plan.Deployments() {
		if workload.GPUs > 0 && workload.Replicas > 0 {
			document.ReplicaGPUs[workload.Pool] = append(document.ReplicaGPUs[workload.Pool], slices.Repeat([]int{workload.GPUs}, workload.Replicas)...)
		}
	}
	text, _ := json.Marshal(document) // Strings and whole numbers always encode.
	return string(text)
}
