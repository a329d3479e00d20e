package policies

import (
	schedulingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/scheduling/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/workloads/internal/objects"
)

func priorityClasses(s objects.Scope) (classes []pulumi.Resource, err error) {
	for _, class := range []struct {
		name                    string
		value                   int
		preemption, description string
	}{
		{objects.OperatorClass, 20000, "PreemptLowerPriority", "The ModelTuning operator, which must start on a full node in order to hear of a pause."},
		{objects.ServingClass, contract.ServingPriority, "PreemptLowerPriority", "The stack's Deployments, which take back a GPU that they lost while they restarted."},
		// The scheduler would evict a run at every wake and rollout, also where the pool could grow.
		{objects.ModelClass, contract.ServingPriority + 1, "Never", "Models behind the gateway, which get the next free GPU. The operator frees one if no node can come."},
		// With a lower value, the Deployments would evict the GPU Pod, and no controller would create it again.
		{objects.GPUPodClass, contract.ServingPriority, "Never", "The GPU Pod, which evicts nothing and gets the next free GPU."},
	} {
		created, err := schedulingv1.NewPriorityClass(s.Ctx, class.name, &schedulingv1.PriorityClassArgs{
			Metadata: objects.Meta(nil, class.name), Value: pulumi.Int(class.value),
			PreemptionPolicy: pulumi.String(class.preemption), Description: pulumi.String(class.description),
		}, s.Options)
		if err != nil {
			return nil, err
		}
		classes = append(classes, created)
	}
	return classes, nil
}
