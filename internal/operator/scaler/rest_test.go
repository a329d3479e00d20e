package scaler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"gke-gpu-platform/internal/contract"
)

var crashed = corev1.ContainerStatus{LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1}}}

func placed(name, set string, at time.Time, container corev1.ContainerStatus) *corev1.Pod {
	pod := asking(1, 1)
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: "llm", Name: name, CreationTimestamp: metav1.NewTime(at)}
	if set != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: set, Controller: new(true)}}
	}
	pod.Spec.NodeName, pod.Spec.Priority = "node", new(int32(contract.ServingPriority))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, LastTransitionTime: metav1.NewTime(at)}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	return pod
}

// stepAfresh takes two steps with an operator that remembers nothing, and returns the pods that are left, and the resting sets.
func stepAfresh(t *testing.T, api client.Client, now time.Time) (pods []string, refusals map[string]string) {
	r := &Rester{Client: api, Live: api, Namespace: "llm"}
	require.NoError(t, r.step(t.Context(), now))
	require.NoError(t, r.step(t.Context(), now))
	var list corev1.PodList
	var stored corev1.ConfigMap
	require.NoError(t, api.List(t.Context(), &list))
	require.NoError(t, client.IgnoreNotFound(api.Get(t.Context(), client.ObjectKey{Namespace: "llm", Name: contract.RestsName}, &stored)))
	for _, pod := range list.Items {
		pods = append(pods, pod.Name)
	}
	return pods, stored.Data
}

func TestAPodThatCrashesRestsForLongerEachTime(t *testing.T) {
	api, now := fake.NewFakeClient(), time.Unix(1e9, 0)
	for _, minutes := range []time.Duration{15, 30, 60, 120, 240, 240} {
		require.NoError(t, api.Create(t.Context(), placed("pod", "set", now, crashed)))
		pods, _ := stepAfresh(t, api, now.Add(28*time.Minute))
		assert.Len(t, pods, 1)
		now = now.Add(29 * time.Minute)
		pods, refusals := stepAfresh(t, api, now)
		assert.Empty(t, pods)
		assert.Contains(t, refusals["set"], "Error, exit code 1")
		now = now.Add(minutes * time.Minute)
		_, refusals = stepAfresh(t, api, now.Add(-time.Second))
		assert.Len(t, refusals, 1)
		_, refusals = stepAfresh(t, api, now)
		assert.Empty(t, refusals)
	}
}

func TestOnlyTheStacksPodsThatCannotStartAreStopped(t *testing.T) {
	start := time.Unix(1e9, 0)
	unpulled := corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}
	recovered, members, unplaced := placed("recovered", "pair", start, crashed), placed("members", "theirs", start, crashed), placed("unplaced", "waits", start, unpulled)
	recovered.Status.PodIP, recovered.Status.Conditions = "127.0.0.1", []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	members.Spec.Priority, unplaced.Spec.NodeName = nil, ""
	api := fake.NewFakeClient(recovered, members, unplaced,
		placed("its-twin", "pair", start, crashed), placed("gpu-pod", "", start, unpulled), placed("loading", "large", start, corev1.ContainerStatus{}))
	pods, refusals := stepAfresh(t, api, start.Add(time.Hour))
	assert.Equal(t, []string{"loading", "members", "recovered", "unplaced"}, pods)
	assert.Empty(t, refusals)
}
