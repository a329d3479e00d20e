package workloads

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

const gpuPodApp = contract.GPUPodApp

func (b *builder) gpuPod(listed settings.ListedWorkload) error {
	p, err := b.newPod(gpuPodApp, *listed.Workload, nil)
	if err != nil {
		return err
	}
	spec := b.podSpec(p, gpuPodClass)
	// A bare pod that keeps running stops its node from ever scaling down.
	spec.RestartPolicy = pulumi.String("Never")
	// Pulumi chooses the name. With a fixed one, a preview would try the replacement as an edit of the old pod, and fail.
	meta := objectMeta(b.main.name, "")
	meta.Labels, meta.Annotations = b.withUsersLabels(appLabels(gpuPodApp)), skipReadyWait()

	gpuPod, err := corev1.NewPod(b.ctx, gpuPodApp, &corev1.PodArgs{Metadata: meta, Spec: spec}, b.options,
		pulumi.DependsOn(b.main.ready),
		// When an update moves GPUs from a Deployment to this pod, the Deployment gives them up first.
		pulumi.DependsOn(b.gpuUsers),
		// Little of a pod can be edited, and a finished one may have gone with its node.
		pulumi.ReplaceOnChanges([]string{"*"}),
		// The old pod may still hold the GPU that the new one needs.
		pulumi.DeleteBeforeReplace(true),
		secretStatusIf(p.workload.HoldsSecret),
	)
	if err != nil {
		return err
	}
	b.gpuUsers, b.layer.GPUPodName = append(b.gpuUsers, gpuPod), gpuPod.Metadata.Name().Elem()
	return nil
}
