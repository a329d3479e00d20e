package kueue

import (
	"context"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/operator/job"
)

// Stop is why Kueue has suspended a Job that it had admitted.
type Stop struct {
	// Its GPUs were borrowed, and go to the queue that owns them, or to one that has borrowed less.
	ForOwner, ForFairness bool
	Message               string
}

// WhyStopped reads the Job's Workload.
func WhyStopped(ctx context.Context, from client.Reader, stopped *batchv1.Job) (Stop, error) {
	stop := Stop{Message: "Kueue gives no cause"}
	found, err := list(ctx, from, "Workload", client.InNamespace(stopped.Namespace), client.MatchingLabels{job.KueueGroup + "/job-uid": string(stopped.UID)})
	if apierrors.IsForbidden(err) { // The stack has left Kueue.
		return stop, nil
	} else if err != nil || len(found) == 0 {
		return stop, err
	}
	var workload struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(found[0].Object, &workload)
	if evicted := meta.FindStatusCondition(workload.Status.Conditions, "Evicted"); evicted != nil {
		stop.Message = "Kueue says: " + strings.TrimSuffix(evicted.Message, ".")
	}
	if preempted := meta.FindStatusCondition(workload.Status.Conditions, "Preempted"); preempted != nil {
		stop.ForOwner, stop.ForFairness = preempted.Reason == "InCohortReclamation", preempted.Reason == "InCohortFairSharing"
	}
	return stop, err
}
