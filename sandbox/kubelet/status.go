package kubelet

import (
	"context"
	"encoding/json"
	"log"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// podStatus is the kubelet's part of a pod's status. Changes reach the API server in the background,
// so that processes go on while it is down.
type podStatus struct {
	pod     *corev1.Pod
	changed chan struct{}

	mutex  sync.Mutex
	status corev1.PodStatus
}

// newPodStatus starts from the status that an earlier kubelet reported, if there was one.
func newPodStatus(pod *corev1.Pod) *podStatus {
	stored := pod.Status.DeepCopy()
	statuses := func(containers []corev1.Container, known []corev1.ContainerStatus) (all []corev1.ContainerStatus) {
		for _, c := range containers {
			status := corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}},
			}
			if i := slices.IndexFunc(known, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); i >= 0 {
				status = known[i]
			}
			status.Ready = false
			all = append(all, status)
		}
		return all
	}
	s := &podStatus{pod: pod, changed: make(chan struct{}, 1)}
	s.edit(func() {
		s.status = corev1.PodStatus{
			Phase: stored.Phase, HostIP: "127.0.0.1", StartTime: new(firstSet(stored.StartTime, new(metav1.Now()))),
			InitContainerStatuses: statuses(pod.Spec.InitContainers, stored.InitContainerStatuses),
			ContainerStatuses:     statuses(pod.Spec.Containers, stored.ContainerStatuses),
		}
		s.setCondition(corev1.PodInitialized, len(pod.Spec.InitContainers) == 0)
	})
	return s
}

// edit makes a change, and brings the phase and the conditions in line with the containers.
func (s *podStatus) edit(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
	containers := s.status.ContainerStatuses
	neverStarted := func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.LastTerminationState.Terminated == nil
	}
	if s.status.Phase == corev1.PodPending && !slices.ContainsFunc(containers, neverStarted) {
		s.status.Phase = corev1.PodRunning
	}
	ready := !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
	s.setCondition(corev1.ContainersReady, ready)
	s.setCondition(corev1.PodReady, ready)
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *podStatus) setCondition(kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	if i := slices.IndexFunc(s.status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i < 0 {
		s.status.Conditions = append(s.status.Conditions, condition)
	} else if s.status.Conditions[i].Status != condition.Status {
		s.status.Conditions[i] = condition
	}
}

func (s *podStatus) container(name string) corev1.ContainerStatus {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return *containerStatus(&s.status, name)
}

// containerStatus points to a container's entry in the pod's status, or to an empty entry if it has none.
func containerStatus(pod *corev1.PodStatus, name string) *corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.InitContainerStatuses, pod.ContainerStatuses} {
		if i := slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == name }); i >= 0 {
			return &statuses[i]
		}
	}
	return &corev1.ContainerStatus{}
}

func (s *podStatus) setIP(address string) {
	s.edit(func() { s.status.PodIP = address })
}

func (s *podStatus) setInitialized() { s.edit(func() { s.setCondition(corev1.PodInitialized, true) }) }

func (s *podStatus) finish(succeeded bool) {
	s.edit(func() {
		s.status.Phase = corev1.PodFailed
		if succeeded {
			s.status.Phase = corev1.PodSucceeded
		}
		for i, sidecar := range s.status.InitContainerStatuses {
			if running := sidecar.State.Running; running != nil { // This is a simulated sidecar, which nothing else ends.
				end := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: running.StartedAt, FinishedAt: metav1.Now()}
				sidecar.State, sidecar.Ready, sidecar.Started = corev1.ContainerState{Terminated: end}, false, new(false)
				s.status.InitContainerStatuses[i] = sidecar
			}
		}
	})
}

func (s *podStatus) snapshot() *corev1.PodStatus {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.status.DeepCopy()
}

// correctReadiness reports again if someone has changed the pod's readiness, as the node controller does when a node falls silent.
func (s *podStatus) correctReadiness(stored *corev1.Pod) {
	if isReady(&stored.Status) != isReady(s.snapshot()) {
		s.edit(func() {})
	}
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func isReady(status *corev1.PodStatus) bool {
	return slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// report writes each change, until it has written a final phase or ctx ends.
func (s *podStatus) report(ctx context.Context, client kubernetes.Interface) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		status := s.snapshot()
		err := s.write(ctx, client, status)
		if apierrors.IsNotFound(err) || err == nil && isFinal(status.Phase) {
			return
		}
		if err != nil && sleep(ctx, time.Second) {
			log.Printf("status of pod %s/%s: %v", s.pod.Namespace, s.pod.Name, err)
			s.edit(func() {})
		}
	}
}

// write sends a patch and not an update, so that conditions that others set, such as DisruptionTarget, stay.
func (s *podStatus) write(ctx context.Context, client kubernetes.Interface, status *corev1.PodStatus) error {
	// The UID keeps the patch off a later pod of the same name.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": s.pod.UID}, "status": status})
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Pods(s.pod.Namespace).Patch(ctx, s.pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
