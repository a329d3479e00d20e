package admission

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/job"
)

const outrankedRun = "Queued Outranked"

func (w *world) addAt(priority, name string, gpus int32) *v1.ModelTuning {
	run := w.add(name, 1, gpus)
	run.Spec.Priority = priority
	return run
}

func (w *world) start(priority, name string, gpus int32) *v1.ModelTuning {
	run := w.addAt(priority, name, gpus)
	run.Status.Job, run.Status.Attempts = name+"-1", 1
	return run
}

func TestPriority(t *testing.T) {
	for name, c := range map[string]struct {
		quota   int64
		arrange func(w *world)
		want    []string
	}{
		"high goes first, and low last": {2, func(w *world) { w.addAt("low", "z", 1); w.addAt("", "y", 1); w.addAt("high", "x", 1) }, []string{forQuota, goes, goes}},
		"high does not pass another team's older run": {8, func(w *world) {
			w.start("", "z", 4)
			w.addAt("low", "y", 4).Namespace = "b"
			w.addAt("high", "x", 4)
		}, []string{none, goes, forPool}},
		"high stops the youngest low that is enough": {4, func(w *world) {
			w.start("low", "z", 2)
			w.start("low", "y", 2)
			w.addAt("high", "x", 1)
		}, []string{none, outrankedRun, forQuota}},
		"high stops nothing in vain": {4, func(w *world) { w.start("low", "z", 2); w.start("", "y", 2); w.addAt("high", "x", 3) }, []string{none, none, forQuota}},
		"normal stops nothing":       {1, func(w *world) { w.start("low", "z", 1); w.addAt("", "y", 1) }, []string{none, forQuota}},
		"another team's low is safe": {8, func(w *world) {
			w.start("low", "z", 4).Namespace = "b"
			w.start("", "y", 4)
			w.addAt("high", "x", 1)
		}, []string{none, none, forPool}},
		"high takes its low's position, though another team waits": {8, func(w *world) {
			w.start("low", "z", 4)
			w.start("", "y", 4)
			w.addAt("", "x", 4).Namespace = "b"
			w.addAt("high", "w", 4)
		}, []string{outrankedRun, none, forPool, forQuota}},
		"no second run is stopped while the first saves its checkpoint": {2, func(w *world) {
			w.start("low", "z", 1)
			w.addAt("low", "y", 1)
			w.addPod(1).Labels = map[string]string{contract.RunLabel: "y"}
			w.addAt("high", "x", 1)
		}, []string{none, forQuota, forQuota}},
	} {
		w := newWorld(c.quota)
		c.arrange(w)
		assert.Equal(t, c.want, w.plan(), name)
	}
}

func TestAHighRunUsesUpTheTurnThatItTookEvenIfItIsDeleted(t *testing.T) {
	w := newWorld(8)
	w.start("", "holder", 4).Namespace = "b"
	w.addAt("", "old", 4)
	w.addAt("", "theirs", 4).Namespace = "b"
	w.addAt("high", "first", 4)
	w.addAt("high", "second", 4)
	assert.Equal(t, goes, w.plan()[3])
	w.Runs[3].Status.Job, w.Runs[3].Status.Attempts = "first-1", 1
	w.plan()
	w.Runs = slices.Delete(w.Runs, 3, 4)
	assert.Equal(t, []string{none, forPool, goes, forPool}, w.plan())
}

func TestARunWhoseNextJobHasStartedHoldsItsGPUsAfterARestart(t *testing.T) {
	w := newWorld(4)
	w.add("older", 1, 4)
	younger := w.add("younger", 1, 4)
	w.Jobs = []batchv1.Job{{ObjectMeta: metav1.ObjectMeta{Name: job.NextName(younger), Labels: map[string]string{contract.RunLabel: "younger"}}}}
	assert.Equal(t, []string{forQuota, none}, w.plan())
	w.Jobs[0].Spec.Suspend = new(true)
	assert.Equal(t, []string{goes, forQuota}, w.plan())
}

func TestARunSkipsTheFallbacksThatCantHoldIt(t *testing.T) {
	w := newWorld(8)
	w.Platform.Pools["small"] = contract.Pool{UnitsPerNode: 1, MaxUnitsPerPod: 1, MaxNodes: 8}
	w.Platform.Fallbacks = map[string]contract.Fallback{"gpu": {Pool: "small"}, "small": {Pool: "other"}}
	w.plan()
	assert.Equal(t, []string{"gpu", "small", "other"}, w.Pools(w.add("one", 1, 1)))
	assert.Equal(t, []string{"gpu", "other"}, w.Pools(w.add("two", 1, 2)))
	assert.Equal(t, []string{"gpu"}, w.Pools(w.add("cpu", 1, 0)))
}
