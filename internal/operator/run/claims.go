package run

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

const volumeChanged = "The namespace gets another bucket. The run starts again on it, from a checkpoint if that bucket has one, and no retry is used."

// releaseClaims stops our pods on a bucket's claim that is being deleted, since Kubernetes keeps a claim for as long as a
// pod has it. That is how the stack changes a namespace's bucket. Any other claim may hold the only copy of its data, and is left alone.
func (p planner) releaseClaims(ctx context.Context, cluster admission.Cluster) (err error) {
	for _, claim := range cluster.Claims {
		if claim.DeletionTimestamp == nil || claim.Annotations[contract.OnBucketAnnotation] == "" {
			continue
		}
		for i := range cluster.Pods {
			pod := &cluster.Pods[i]
			if !attempt.Mounts(pod, claim.Name) || pod.Namespace != claim.Namespace || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
				continue
			}
			at := slices.IndexFunc(cluster.Runs, func(run v1.ModelTuning) bool { return string(run.UID) == pod.Labels[contract.RunLabel] })
			switch {
			case at >= 0 && !cluster.Runs[at].Status.State.Finished() && cluster.Runs[at].Status.Job != "" && !job.IsPreparation(pod):
				err = errors.Join(err, job.Preempt(ctx, p.client, &cluster.Runs[at], volumeChanged))
			case at >= 0 && cluster.Runs[at].Status.State.Finished(), pod.Labels[contract.ExportLabel] != "", kube.IsTheStacks(pod),
				job.IsPreparation(pod), pod.Labels[contract.VolumeLabel] != "":
				err = errors.Join(err, client.IgnoreNotFound(p.client.Delete(ctx, pod.DeepCopy())))
			}
		}
	}
	return err
}
