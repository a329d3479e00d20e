package workloads

import (
	schedulingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/scheduling/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
)

// The stack's own pods outrank runs and users' pods, which have no class. The admission policy keeps it so.
const (
	classPrefix   = "gpu-platform-"
	operatorClass = classPrefix + "operator"
	servingClass  = classPrefix + "serving"
	modelClass    = classPrefix + "model"
	gpuPodClass   = classPrefix + "gpu-pod"
)

func (b *builder) priorityClasses() error {
	for _, class := range []struct {
		name                    string
		value                   int
		preemption, description string
	}{
		{operatorClass, 20000, "PreemptLowerPriority", "The ModelTuning operator, which must start on a full node in order to hear of a pause."},
		{servingClass, contract.ServingPriority, "PreemptLowerPriority", "The stack's Deployments, which take back a GPU that they lost while they restarted."},
		// The scheduler would evict a run at every wake and rollout, also where the pool could grow.
		{modelClass, contract.ServingPriority + 1, "Never", "Models behind the gateway, which get the next free GPU. The operator frees one if no node can come."},
		// With a lower value, the Deployments would evict the GPU Pod, and no controller would create it again.
		{gpuPodClass, contract.ServingPriority, "Never", "The GPU Pod, which evicts nothing and gets the next free GPU."},
	} {
		created, err := schedulingv1.NewPriorityClass(b.ctx, class.name, &schedulingv1.PriorityClassArgs{
			Metadata: objectMeta(nil, class.name), Value: pulumi.Int(class.value),
			PreemptionPolicy: pulumi.String(class.preemption), Description: pulumi.String(class.description),
		}, b.options)
		if err != nil {
			return err
		}
		b.admission = append(b.admission, created)
	}
	return nil
}
