package pod

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

func llm(replicas int32) serving.Model {
	return serving.Model{
		Model:      platform.Model{Names: []string{"base"}, LiveAdapters: true, Adapters: map[string]string{"own": "/models/own"}, MaxReplicas: 2},
		Deployment: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "llm"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}},
	}
}

func readyPod(ip string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{platform.AppLabel: "llm"}},
		Spec:       corev1.PodSpec{NodeName: "node"},
		Status:     corev1.PodStatus{PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func TestAnAdapterIsRoutedOnlyWhereItsOwnWeightsAreLoaded(t *testing.T) {
	pods := []corev1.Pod{readyPod("127.0.0.1"), readyPod("127.0.0.2"), readyPod("127.0.0.3"), readyPod("127.0.0.4")}
	pods[2].DeletionTimestamp = new(metav1.Now())
	has := reply{"tuned": {ID: "new", State: loaded}}
	replies := map[launcher]reply{launcherOf(&pods[0]): has, launcherOf(&pods[1]): {"tuned": {ID: "old", State: loaded}}, launcherOf(&pods[2]): has, launcherOf(&pods[3]): has}
	pods[3].Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
	run := serving.Adapter{ID: "new", Deployment: "llm", Namespace: "team"}

	got := newTable([]serving.Model{llm(3)}, pods, map[string]serving.Adapter{"tuned": run, "base": run, "own": run}, replies)
	assert.Equal(t, []string{"127.0.0.1:8000", "127.0.0.2:8000", "127.0.0.4:8000"}, got.routes["base"].Replicas)
	assert.Equal(t, []string{"127.0.0.1:8000"}, got.routes["tuned"].Replicas)
	assert.Equal(t, "base", got.routes["tuned"].Parent)
	assert.Equal(t, map[string]serving.Adapter{"tuned": run, "own": {ID: "/models/own", Folder: "/models/own"}}, got.wanted[launcherOf(&pods[0])])
	assert.Equal(t, map[string]serving.AdapterState{"new": {Answers: true}}, got.states)
}

func TestRequestsAreHeldOnlyForWhatCanCome(t *testing.T) {
	paused, fixed, waiting := llm(0), llm(0), readyPod("")
	paused.Paused, fixed.MaxReplicas, waiting.Spec.NodeName = true, 0, ""
	route := func(model serving.Model, name string, pods ...corev1.Pod) (bool, string) {
		replies := map[launcher]reply{launcherOf(new(readyPod("127.0.0.1"))): {"own": {ID: "/models/own", State: refused}}}
		found := newTable([]serving.Model{model}, pods, nil, replies).routes[name]
		return found.Closed, found.Reason
	}
	expect := func(closed bool, reason string) func(bool, string) {
		return func(isClosed bool, said string) {
			t.Helper()
			assert.Equal(t, closed, isClosed)
			assert.Contains(t, said, reason)
		}
	}
	expect(true, "paused")(route(paused, "own"))
	expect(true, "no replicas")(route(fixed, "base"))
	expect(true, "can't load it")(route(llm(1), "own", readyPod("127.0.0.1")))
	expect(false, "asleep")(route(llm(0), "own"))
	expect(false, "GPU node")(route(llm(1), "base", waiting))
}

func TestLongRefusalsDoNotKeepTheLoadFromBeingReported(t *testing.T) {
	report := serving.Report{Load: map[string]int{"llm": 1}, Adapters: map[string]serving.AdapterState{}}
	for i := range 500 {
		report.Adapters[fmt.Sprintf("%036d", i)] = serving.AdapterState{Refusal: strings.Repeat("<", 300)}
	}
	text, err := encode(report)
	assert.NoError(t, err)
	assert.Less(t, len(text), maxReportBytes)
	assert.Contains(t, string(text), `"load":{"llm":1}`)
}
