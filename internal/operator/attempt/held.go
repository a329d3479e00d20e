package attempt

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HeldNode returns when a pod got its node, and when it let go of it. Each is zero if that has not happened.
func HeldNode(pod *corev1.Pod, now time.Time) (from, until time.Time) {
	if pod.Spec.NodeName == "" {
		return from, until
	}
	from = latest(pod.CreationTimestamp.Time, condition(pod, corev1.PodScheduled).LastTransitionTime)
	switch {
	case Live(pod, now):
		return from, until
	case exitOf(pod) == nil: // Its node is lost, and its grace period is over.
		return from, pod.DeletionTimestamp.Time
	case !exitOf(pod).FinishedAt.IsZero():
		return from, latest(from, exitOf(pod).FinishedAt)
	}
	// No kubelet saw the trainer end, so the last thing that was said of the pod is the best that is known.
	until = from
	for _, c := range pod.Status.Conditions {
		until = latest(until, c.LastTransitionTime)
	}
	return from, until
}

// JobEnded returns when the attempt's Job succeeded or failed, or zero if it has not.
func (a Attempt) JobEnded() (at time.Time) {
	if a.Job == nil {
		return at
	}
	for _, c := range a.Job.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			at = latest(at, c.LastTransitionTime)
		}
	}
	return at
}

func latest(a time.Time, b metav1.Time) time.Time {
	if b.After(a) {
		return b.Time
	}
	return a
}
