package workloads

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

const gpuPodApp = contract.GPUPodApp

// newGPUPod registers the GPU Pod after the gpuUsers, which are the other workloads.
func newGPUPod(
	s objects.Scope, main *objects.Tenant, workload settings.Workload, gpuUsers []pulumi.Resource,
) (*corev1.Pod, error) {
	p, err := objects.NewPod(s, main, gpuPodApp, workload, nil)
	if err != nil {
		return nil, err
	}
	spec := p.Spec(objects.GPUPodClass)
	// A bare pod that keeps running stops its node from ever scaling down.
	spec.RestartPolicy = pulumi.String("Never")
	// Pulumi chooses the name. With a fixed one, a preview would try the replacement as an edit of the old pod, and fail.
	meta := objects.Meta(main.Ref, "")
	meta.Labels, meta.Annotations = s.WithUsersLabels(objects.AppLabels(gpuPodApp)), objects.SkipReadyWait()

	return corev1.NewPod(s.Ctx, gpuPodApp, &corev1.PodArgs{Metadata: meta, Spec: spec}, s.Options,
		pulumi.DependsOn(main.Ready),
		// When an update moves GPUs from a Deployment to this pod, the Deployment gives them up first.
		pulumi.DependsOn(gpuUsers),
		// Little of a pod can be edited, and a finished one may have gone with its node.
		pulumi.ReplaceOnChanges([]string{"*"}),
		// The old pod may still hold the GPU that the new one needs.
		pulumi.DeleteBeforeReplace(true),
		objects.SecretStatusIf(workload.HoldsSecret),
	)
}
