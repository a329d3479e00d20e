package scaler

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/operator/job"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

func TestReplicasFollowTheRequestsInFlight(t *testing.T) {
	// Each step is: seconds since the start, requests, ready replicas, and the replicas that are then wanted.
	for name, c := range map[string]struct {
		least, start int
		steps        [][4]int
	}{
		"one request wakes it, twice":        {0, 0, [][4]int{{0, 0, 0, 0}, {1, 1, 0, 1}, {2, 1, 1, 1}, {61, 0, 1, 1}, {62, 0, 1, 0}, {63, 0, 0, 0}, {64, 1, 0, 1}}},
		"up at once, to the most":            {0, 1, [][4]int{{0, 10, 1, 1}, {1, 11, 1, 2}, {2, 500, 2, 3}}},
		"each replica goes after its time":   {0, 0, [][4]int{{0, 30, 0, 3}, {30, 5, 3, 3}, {60, 0, 3, 1}, {90, 0, 1, 0}}},
		"from three to zero after a restart": {0, 3, [][4]int{{0, 0, 3, 3}, {59, 0, 3, 3}, {60, 0, 3, 0}}},
		"never under the least":              {2, 0, [][4]int{{0, 0, 0, 2}, {600, 0, 2, 2}}},
		"a slow start is not cut short":      {0, 0, [][4]int{{0, 1, 0, 1}, {900, 0, 0, 1}, {901, 0, 1, 1}, {960, 0, 1, 0}}},
		"a start that never ends is":         {0, 0, [][4]int{{0, 1, 0, 1}, {1799, 0, 0, 1}, {1860, 0, 0, 0}}},
	} {
		model := serving.Model{
			Model:      platform.Model{MinReplicas: c.least, MaxReplicas: 3, TargetRequests: 10, IdleSeconds: 60},
			Deployment: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(c.start))}},
		}
		var h history
		for _, step := range c.steps {
			model.Deployment.Status.ReadyReplicas = int32(step[2])
			wanted := h.replicasFor(model, step[1], time.Unix(int64(1000+step[0]), 0))
			assert.Equal(t, step[3], wanted, "%s, at %d s", name, step[0])
			*model.Deployment.Spec.Replicas = int32(wanted)
		}
	}
}

func TestTheLeastHarmIsDoneToMakeRoom(t *testing.T) {
	gpus := func(count int64) corev1.ResourceList {
		return corev1.ResourceList{platform.GPU: *resource.NewQuantity(count, "")}
	}
	var nodes []corev1.Node
	var pods []corev1.Pod
	for node, names := range map[string][]string{"a": {"model", "run-1"}, "b": {"notebook", "run-2"}, "c": {"run-3", "run-0"}, "cordoned": {"run-9"}} {
		nodes = append(nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: corev1.NodeSpec{Unschedulable: len(node) > 1}, Status: corev1.NodeStatus{Allocatable: gpus(2)}})
		for _, name := range names {
			pod := corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(int64(name[len(name)-1]), 0)},
				Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: gpus(1)}}}},
			}
			if name == "model" {
				pod.Spec.Priority = new(int32(platform.ServingPriority))
			} else if name != "notebook" {
				pod.Labels = map[string]string{job.RunLabel: name}
			}
			pods = append(pods, pod)
		}
	}
	names := func(wanted int, without string) (names []string) {
		for _, pod := range victims(slices.DeleteFunc(slices.Clone(nodes), func(n corev1.Node) bool { return strings.Contains(without, n.Name) }), pods, wanted, time.Now()) {
			names = append(names, pod.Name)
		}
		return names
	}
	assert.Equal(t, []string{"run-3"}, names(1, ""))
	assert.Equal(t, []string{"run-3", "run-0"}, names(2, ""))
	assert.Equal(t, []string{"run-2", "notebook"}, names(2, "c"))
	assert.Empty(t, names(2, "b c"), "evicting run-1 alone would not help")
}
