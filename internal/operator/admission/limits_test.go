package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/job"
)

func TestLimitsAreThoseOfARunThatCouldStart(t *testing.T) {
	limits := func(quota int64, change func(*world)) map[string]job.PoolLimit {
		w := newWorld(quota)
		change(w)
		run := w.add("run", 1, 2)
		w.Plan(w.Cluster)
		return w.Limits(run)
	}
	unchanged := func(*world) {}
	assert.Equal(t, job.PoolLimit{GPUs: 4, Nodes: 2}, limits(100, unchanged)["gpu"])
	assert.Equal(t, job.PoolLimit{GPUs: 4, Nodes: 1}, limits(7, unchanged)["gpu"])
	assert.Equal(t, job.PoolLimit{GPUs: 3, Nodes: 1}, limits(3, unchanged)["gpu"])
	assert.Equal(t, map[string]job.PoolLimit{"gpu": {GPUs: 4, Nodes: 1}, "other": {GPUs: 4, Nodes: 2}}, limits(100, func(w *world) { w.reserve(1) }))
	assert.NotContains(t, limits(100, func(w *world) { w.reserve(8) }), "gpu")
	assert.Equal(t, job.PoolLimit{GPUs: 2, Nodes: 1}, limits(100, func(w *world) { w.Platform.Pools["gpu"] = contract.Pool{} })["gpu"])
}
