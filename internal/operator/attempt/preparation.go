package attempt

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "gke-gpu-platform/api/v1"
)

// cpuNodeTimeout is how long a preparing pod may wait for a node. A cluster may have no CPU node that can hold it.
const cpuNodeTimeout = 10 * time.Minute

// Preparation returns how the pod that prepares a run's data stands. The events must be those about that pod.
//
// The phase Incomplete means that the CPU node is the obstacle, and that the run may still succeed on its GPU node.
// With the phase Starting, the message says what the pod waits for, if that is known.
func Preparation(pod *corev1.Pod, events []corev1.Event, now time.Time) Outcome {
	// A preparing pod ends in the same ways as an attempt on one CPU node.
	a := Attempt{Run: &v1.ModelTuning{Spec: v1.Spec{Nodes: 1}}, Pods: []*corev1.Pod{pod}, Now: now}
	switch outcome := a.Outcome(); {
	case outcome.Phase == Starting:
		return a.preparationStart(pod, events)
	case outcome.Phase == Failed && outcome.Reason == v1.ReasonOutOfMemory:
		return incomplete("Pod %s ran out of memory.", pod.Name)
	case outcome.Phase == Succeeded || outcome.Phase == Failed:
		return outcome
	case resourceEviction(pod) != "":
		return incomplete("Pod %s was evicted: %s", pod.Name, strings.TrimSpace(resourceEviction(pod)))
	case pod.Status.Reason == "DeadlineExceeded":
		return incomplete("Pod %s ran out of time.", pod.Name)
	case outcome.Phase == Errored && a.leaderReport().Reason != reportError:
		return incomplete("%s", outcome.Message)
	default:
		return outcome
	}
}

func (a Attempt) preparationStart(pod *corev1.Pod, events []corev1.Event) Outcome {
	var obstacle string
	since, timeout := pod.CreationTimestamp.Time, cpuNodeTimeout
	switch scheduled := condition(pod, corev1.PodScheduled); {
	case pod.Spec.NodeName != "":
		since, timeout = latest(since, scheduled.LastTransitionTime), StartTimeout
		_, obstacle = a.podObstacle(pod, events)
	case scheduled.Status == corev1.ConditionFalse:
		obstacle = "No node has room for it yet. The scheduler says: " + scheduled.Message
		// A volume on a GPU node's own disk will never be within reach, however long the pod waits.
		if strings.Contains(scheduled.Message, "volume node affinity conflict") ||
			strings.Contains(scheduled.Message, "PersistentVolume's node affinity") {
			return incomplete("No CPU node can mount the volume. The scheduler says: %s", scheduled.Message)
		}
	}
	if a.Now.Sub(since) >= timeout {
		return incomplete("Pod %s did not start in %.0f minutes. %s", pod.Name, timeout.Minutes(),
			cmp.Or(obstacle, "Kubernetes gave no cause."))
	}
	return Outcome{Starting, Report{Message: obstacle}}
}

func incomplete(format string, args ...any) Outcome {
	return Outcome{Incomplete, Report{Message: fmt.Sprintf(format, args...)}}
}
