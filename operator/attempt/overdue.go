package attempt

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "gke-gpu-platform/operator/api/v1"
)

// How long a start may hold nodes or quota without training.
const (
	// For an image or a container that the kubelet has tried and failed to make.
	containerPatience = 15 * time.Minute
	// StartPatience is for any other obstacle: a peer's node, a volume, a refusal.
	StartPatience = 30 * time.Minute
	// With nothing known to be wrong, the last node is still pulling a large image. This is short of the
	// hour for which the first pod waits for its peers.
	silentPatience = 50 * time.Minute
)

// Overdue ends a start that has taken too long, given its Obstacle; it is nil while the start may go on.
// An attempt with no node that waits for one, or for quota, costs nothing and is never overdue.
func (a Attempt) Overdue(reason, obstacle string) *Outcome {
	var firstOnNode time.Time
	for _, pod := range a.Pods {
		scheduled := condition(pod, corev1.PodScheduled)
		if scheduled.Status != corev1.ConditionTrue {
			continue
		}
		since := scheduled.LastTransitionTime.Time
		if firstOnNode.IsZero() || since.Before(firstOnNode) {
			firstOnNode = since
		}
		// The run's own image is at fault, as it is when it crashes.
		own, _ := a.podObstacle(pod, nil)
		if own == reason && (own == v1.ReasonImagePull || own == v1.ReasonContainerConfig) && a.Now.Sub(since) >= containerPatience {
			return a.ended(Errored, v1.ReasonRetrying, "Pod %s did not start in %.0f minutes. %s", pod.Name, containerPatience.Minutes(), obstacle)
		}
	}
	since, patience := firstOnNode, StartPatience
	if since.IsZero() {
		if reason != "" && reason != v1.ReasonPodRefused {
			return nil
		}
		since = a.Job.CreationTimestamp.Time
	}
	if reason == "" {
		patience = silentPatience
	}
	if a.Now.Sub(since) < patience {
		return nil
	}
	return a.ended(Incomplete, v1.ReasonStartTimedOut, "After %.0f minutes, %d of %d pods had started. %s",
		patience.Minutes(), a.count(started), a.Run.Spec.Nodes, cmp.Or(obstacle, "Kubernetes gave no cause; see the pods' events."))
}
