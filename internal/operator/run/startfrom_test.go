package run

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "gke-gpu-platform/api/v1"
)

// setEarlier makes the run "first" anew.
func (r *rig) setEarlier(spec v1.Spec, status v1.Status) *v1.ModelTuning {
	earlier := &v1.ModelTuning{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: "first", UID: "old"}, Spec: spec}
	require.NoError(r.t, client.IgnoreNotFound(r.api.Delete(r.t.Context(), earlier)))
	require.NoError(r.t, r.api.Create(r.t.Context(), earlier))
	earlier.Status = status
	require.NoError(r.t, r.api.Status().Update(r.t.Context(), earlier))
	return earlier
}

func (r *rig) settings() string {
	r.step()
	r.step()
	r.step()
	require.Len(r.t, r.jobs(), 1)
	return r.jobs()[0].Spec.Template.Annotations["myorg.example.com/settings"]
}

func TestARunWaitsForTheResultThatItStartsFromAndKeepsThatRunPastItsTTL(t *testing.T) {
	r := newRig(t, v1.Spec{StartFrom: "first"})
	r.step()
	assert.Contains(t, r.run().Status.Message, "no run named first")
	for _, spec := range []v1.Spec{{}, {Suspend: true}} {
		r.setEarlier(spec, v1.Status{State: v1.Running, Attempts: 1})
		r.step()
		r.step()
		assert.Equal(t, v1.ReasonWaitingForRun, r.run().Status.Reason)
		assert.Empty(t, r.jobs())
	}

	earlier := r.setEarlier(v1.Spec{TTLSecondsAfterFinished: new(int32(0))},
		v1.Status{State: v1.Succeeded, Output: "runs/first-old/model", CompletionTime: new(metav1.NewTime(r.time.Now()))})
	outlastsAReconcile := func() bool {
		_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(earlier)})
		require.NoError(t, err)
		return r.api.Get(t.Context(), client.ObjectKeyFromObject(earlier), earlier) == nil
	}
	assert.Equal(t, []reconcile.Request{{NamespacedName: key}}, r.followersOf(t.Context(), earlier))
	assert.True(t, outlastsAReconcile())
	r.step()
	assert.False(t, outlastsAReconcile())
	assert.Contains(t, r.settings(), `"startFrom":"runs/first-old/model"`)
}

func TestAFailedRunGivesItsCheckpointOnlyToARunThatWasMadeAfterwards(t *testing.T) {
	failed := v1.Status{State: v1.Failed, Reason: v1.ReasonLossDiverged, Attempts: 1}
	later := newRig(t, v1.Spec{StartFrom: "first"})
	later.setEarlier(v1.Spec{}, failed)
	assert.Contains(t, later.settings(), `"startFrom":"runs/first-old"`)

	waiting := newRig(t, v1.Spec{StartFrom: "first"})
	waiting.step()
	waiting.setEarlier(v1.Spec{}, failed)
	waiting.step()
	assert.Equal(t, v1.Failed, waiting.run().Status.State)
	assert.Contains(t, waiting.run().Status.Message, "failed with LossDiverged")
}

func TestAPathNeedsNoRunAndABadStartFailsAtOnce(t *testing.T) {
	assert.Contains(t, newRig(t, v1.Spec{StartFrom: "./first"}).settings(), `"startFrom":"./first"`)
	for _, start := range []string{key.Name, "../elsewhere"} {
		r := newRig(t, v1.Spec{StartFrom: start})
		r.step()
		assert.Equal(t, v1.ReasonModelNotFound, r.run().Status.Reason)
	}
}

func TestReadingALargeDatasetIsNoStall(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1, Retries: 1})
	r.attempt(corev1.PodRunning)
	var preparing int
	r.readLog = func(context.Context, string, string) (string, error) {
		return fmt.Sprintf(`TUNING_PROGRESS {"preparing": %d}`, min(preparing, 4)), nil
	}
	for preparing = 1; preparing <= 6; preparing++ {
		assert.Equal(t, v1.Running, r.run().Status.State)
		r.wait(time.Hour)
		r.step()
	}
	assert.Equal(t, v1.ReasonRetrying, r.run().Status.Reason)
}
