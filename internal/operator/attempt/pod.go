package attempt

import (
	"cmp"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/internal/operator/job"
)

// Live reports whether a pod has, or may get, a running process. A pod on a lost node stays
// Terminating for ever, so one that is past its grace period does not count.
func Live(pod *corev1.Pod, now time.Time) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	return pod.DeletionTimestamp == nil || now.Before(pod.DeletionTimestamp.Add(10*time.Second))
}

// Leader returns the pod of rank 0, which reports the step and the loss, or nil if that pod is gone.
func (a Attempt) Leader() *corev1.Pod {
	for _, pod := range a.Pods {
		if cmp.Or(pod.Annotations[batchv1.JobCompletionIndexAnnotation], "0") == "0" {
			return pod
		}
	}
	return nil
}

func trainerState(pod *corev1.Pod) corev1.ContainerState {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == job.Container {
			return container.State
		}
	}
	return corev1.ContainerState{}
}

func started(pod *corev1.Pod) bool {
	state := trainerState(pod)
	return state.Running != nil || state.Terminated != nil
}

// exitOf returns how the trainer ended. It is nil until the whole pod has ended, since the GCS FUSE sidecar may still
// be writing to the bucket after the trainer has exited.
func exitOf(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	exit := trainerState(pod).Terminated
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return cmp.Or(exit, &corev1.ContainerStateTerminated{})
	case pod.Status.Phase != corev1.PodFailed:
		return nil
	case exit == nil:
		return &corev1.ContainerStateTerminated{ExitCode: -1, Message: "The pod failed before the trainer started."}
	}
	return exit
}

// disruption says what, outside the trainer, stopped the pod; "" if nothing did.
func disruption(pod *corev1.Pod) string {
	if c := condition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		return cmp.Or(c.Message, c.Reason, "it was evicted")
	}
	if pod.Status.Reason != "" { // Only trouble with the node sets this: Evicted, Terminated, NodeLost and the like.
		return cmp.Or(pod.Status.Message, pod.Status.Reason)
	}
	if pod.DeletionTimestamp != nil {
		return "it was deleted"
	}
	return ""
}

// resourceEviction returns the kubelet's message if it evicted the pod for lack of disk or memory, or else "". The
// kubelet also marks as Evicted a pod that it refuses because the node was short already. That does not count.
func resourceEviction(pod *corev1.Pod) string {
	if pod.Status.Reason == "Evicted" && !strings.Contains(pod.Status.Message, "The node had condition") {
		return cmp.Or(pod.Status.Message, "The node ran short.")
	}
	if message := condition(pod, corev1.DisruptionTarget).Message; strings.HasPrefix(message, "The node was low on resource") {
		return message
	}
	return ""
}

// unreachable reports whether the pod's node has stopped answering. The node controller then sets Ready to false, and
// leaves ContainersReady true.
func unreachable(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionFalse &&
		condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
