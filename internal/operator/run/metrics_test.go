package run

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/admission"
)

// series gives each value by its metric's name and its labels' values, which are in the order of the labels' names.
func series(t *testing.T, metrics *stackMetrics) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(metrics))
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			values[fmt.Sprint(family.GetName(), labels)] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	return values
}

func TestMetricsFollowTheRunsAndTheNodes(t *testing.T) {
	run := func(name string, state v1.State, reason string) v1.ModelTuning {
		return v1.ModelTuning{
			ObjectMeta: metav1.ObjectMeta{Namespace: "research", Name: name}, Spec: v1.Spec{Pool: "gpu"}, Status: v1.Status{State: state, Reason: reason},
		}
	}
	node := func(name, pool string) metav1.PartialObjectMetadata {
		return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}
	}
	stack := &contract.Platform{Pools: map[string]contract.Pool{"gpu": {NodeSelector: map[string]string{"pool": "gpu"}}}}
	stack.NodeHourly = map[string]float64{"gpu": 0.75}
	metrics := newStackMetrics(time.Now)
	metrics.observe(admission.Cluster{
		Platform: stack, Nodes: []metav1.PartialObjectMetadata{node("a", "gpu"), node("b", "gpu"), node("c", "system")},
		Runs: []v1.ModelTuning{run("stuck", v1.Pending, v1.ReasonNoCapacity), run("in-line", v1.Queued, "")},
	})
	assert.Equal(t, map[string]float64{
		"modeltuning_runs[Pending]": 1, "modeltuning_runs[Queued]": 1, "modeltuning_runs[Running]": 0,
		"modeltuning_runs[Suspended]": 0, "modeltuning_runs[Succeeded]": 0, "modeltuning_runs[Failed]": 0,
		"modeltuning_run_without_node[gpu stuck research]": 1, "gpu_platform_paused[]": 0,
		"gpu_platform_node[a gpu]": 1, "gpu_platform_node[b gpu]": 1, "gpu_platform_pool_dollars_per_hour[gpu]": 1.5,
	}, series(t, metrics))

	metrics.observe(admission.Cluster{Platform: stack})
	assert.NotContains(t, series(t, metrics), "modeltuning_run_without_node[gpu stuck research]")
	assert.NotContains(t, series(t, metrics), "gpu_platform_node[a gpu]")
}

func TestAFailureIsShownForAWhileEvenIfItsRunIsGone(t *testing.T) {
	now := time.Now()
	metrics := newStackMetrics(func() time.Time { return now })
	metrics.noteIfFailed(&v1.ModelTuning{
		ObjectMeta: metav1.ObjectMeta{Namespace: "research", Name: "run"},
		Status:     v1.Status{State: v1.Failed, Reason: "BadDataset", CompletionTime: &metav1.Time{Time: now}},
	})
	const failed = "modeltuning_run_failed[BadDataset run research]"
	now = now.Add(14 * time.Minute)
	metrics.observe(admission.Cluster{Platform: &contract.Platform{}})
	assert.Contains(t, series(t, metrics), failed)
	now = now.Add(time.Minute)
	assert.NotContains(t, series(t, metrics), failed)
}
