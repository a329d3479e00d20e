//go:build e2e

package tuningtest

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// run is a ModelTuning as a client sees it.
type run struct {
	Metadata metav1.ObjectMeta
	Spec     object
	Status   struct {
		State, Reason, Message, Progress, Loss, Job, Output, Pool string
		Preparation                                               string
		Attempts, RetriesUsed                                     int
		ObservedGeneration                                        int64
		Timestamp, StartTime, CompletionTime                      *metav1.Time
	}
}

func (w *world) get(name string) (r run, err error) {
	body, err := w.api().Get().AbsPath(w.runsPath(), name).DoRaw(w.t.Context())
	if err != nil {
		return r, err
	}
	return r, json.Unmarshal(body, &r)
}

func (w *world) until(name, what string, holds func(run) bool) (r run) {
	w.t.Helper()
	w.eventually(name+" "+what, func() bool {
		var err error
		r, err = w.get(name)
		return err == nil && holds(r)
	})
	return r
}

func (w *world) await(name, state, reason string) run {
	w.t.Helper()
	return w.until(name, "is "+state+" for reason "+reason, func(r run) bool { return r.Status.State == state && r.Status.Reason == reason })
}

// submitInOrder waits until the run has been prepared. A younger run that was prepared sooner could otherwise pass it.
func (w *world) submitInOrder(name string, spec object) {
	w.t.Helper()
	w.submit(name, spec)
	w.until(name, "is prepared", func(r run) bool { return r.Status.Preparation != "" })
}

func (w *world) edit(name, spec string) error {
	return w.api().Patch(types.MergePatchType).AbsPath(w.runsPath(), name).Body([]byte(`{"spec":` + spec + `}`)).Do(w.t.Context()).Error()
}

// pods waits until all pods of that attempt have a node, and returns them by rank.
func (w *world) pods(name string, attempt int) []corev1.Pod {
	w.t.Helper()
	return w.podsThat(name, attempt, "status.phase=Pending,spec.nodeName!=")
}

func (w *world) podsThat(name string, attempt int, selector string) (pods []corev1.Pod) {
	w.t.Helper()
	w.until(name, "has the pods of its attempt", func(r run) bool {
		list, err := w.core.Pods(w.namespace).List(w.t.Context(), metav1.ListOptions{
			LabelSelector: batchv1.JobNameLabel + "=" + r.Status.Job, FieldSelector: selector,
		})
		pods = list.Items
		return err == nil && r.Status.Attempts == attempt && float64(len(pods)) == r.Spec["nodes"]
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Spec.Hostname, b.Spec.Hostname) })
	return pods
}

// running starts the attempt's pods, and waits until the run says so.
func (w *world) running(name string, attempt int) []corev1.Pod {
	w.t.Helper()
	pods := w.pods(name, attempt)
	for _, pod := range pods {
		w.setState(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
	}
	w.await(name, "Running", "Training")
	return pods
}

func (w *world) exit(pod corev1.Pod, code int, terminationLog string) {
	w.t.Helper()
	phase := corev1.PodFailed
	if code == 0 {
		phase = corev1.PodSucceeded
	}
	w.setState(pod, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: int32(code), Message: terminationLog, FinishedAt: metav1.Now(),
	}})
}

func (w *world) setState(pod corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	w.t.Helper()
	container := pod.Spec.Containers[0]
	w.setStatus(pod, corev1.PodStatus{
		Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: container.Name, Image: container.Image, State: state}},
	})
}

func (w *world) setStatus(pod corev1.Pod, status corev1.PodStatus) {
	w.t.Helper()
	patch, err := json.Marshal(object{"status": status})
	require.NoError(w.t, err)
	must(w.t)(w.core.Pods(w.namespace).Patch(w.t.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))
}

// recordEvent stands in for a kubelet or an autoscaler that has something to say about a pod.
// sellOut has the autoscaler fail in the pool's one zone, and then back off.
func (w *world) sellOut(pod corev1.Pod) {
	w.recordEvent(pod, "FailedScaleUp", "GCE out of resources")
	w.recordEvent(pod, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 in backoff after failed scale-up")
}

func (w *world) recordEvent(pod corev1.Pod, reason, message string) {
	must(w.t)(w.core.Events(w.namespace).Create(w.t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: w.namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	}, create))
}

func (w *world) jobs() []batchv1.Job {
	list, err := w.plane.Client.BatchV1().Jobs(w.namespace).List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	return list.Items
}

func (w *world) awaitGone(pods ...corev1.Pod) {
	w.t.Helper()
	for _, pod := range pods {
		w.eventually("pod "+pod.Name+" is gone", func() bool {
			list, err := w.core.Pods(w.namespace).List(w.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name})
			return err == nil && len(list.Items) == 0
		})
	}
}

// awaitStory waits until the run's events have exactly these reasons, in this order.
func (w *world) awaitStory(name string, reasons ...string) {
	w.t.Helper()
	w.eventually("the events of "+name+" are "+strings.Join(reasons, ", "), func() bool {
		list, err := w.core.Events(w.namespace).List(w.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
		slices.SortFunc(list.Items, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
		return err == nil && slices.EqualFunc(list.Items, reasons, func(e corev1.Event, reason string) bool { return e.Reason == reason })
	})
}
