package workloads

import (
	schedulingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/scheduling/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// The stack's own pods outrank runs and users' pods, which have no class. The admission policy keeps it so.
const (
	classPrefix   = "gpu-platform-"
	operatorClass = classPrefix + "operator"
	servingClass  = classPrefix + "serving"
	gpuPodClass   = classPrefix + "gpu-pod"
)

func (b *builder) priorityClasses() error {
	for _, class := range []struct {
		name                    string
		value                   int
		preemption, description string
	}{
		{operatorClass, 20000, "PreemptLowerPriority", "The ModelTuning operator, which must start on a full node in order to hear of a pause."},
		{servingClass, 10000, "PreemptLowerPriority", "The stack's Deployments, which take back a GPU that they lost while they restarted."},
		// With a lower value, the Deployments would evict the GPU Pod, and no controller would create it again.
		{gpuPodClass, 10000, "Never", "The GPU Pod, which evicts nothing and gets the next free GPU."},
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
