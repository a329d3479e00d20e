package run

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/admission"
)

// suspendingGate leaves it to the test to start a Job, as Kueue would.
type suspendingGate struct{ admission.BuiltIn }

func (suspendingGate) Options() admission.Options { return admission.Options{} }

func (suspendingGate) WantsJob(verdict admission.Verdict) bool { return verdict.InLine() }

func (suspendingGate) Mark(next *batchv1.Job, run *v1.ModelTuning) {
	next.Spec.Suspend, next.Labels["kueue.x-k8s.io/priority-class"] = new(true), run.Spec.Priority
}

func (r *rig) suspendJob(suspend bool) {
	only := r.jobs()[0]
	only.Spec.Suspend = &suspend
	require.NoError(r.t, r.api.Update(r.t.Context(), &only))
}

func TestAnAttemptBeginsOnlyWhenItsJobIsNotSuspended(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1})
	r.gate = suspendingGate{}
	r.step()
	r.wait(admissionTime)
	r.step()
	assert.Equal(t, []any{v1.Queued, ""}, []any{r.run().Status.State, r.run().Status.Job})

	urgent := r.run()
	urgent.Spec.Priority = "high"
	require.NoError(t, r.api.Update(t.Context(), urgent))
	r.step()
	r.step()
	assert.Equal(t, "high", r.jobs()[0].Labels["kueue.x-k8s.io/priority-class"])

	r.suspendJob(false)
	r.step()
	assert.Equal(t, []any{int32(1), r.jobs()[0].Name}, []any{r.run().Status.Attempts, r.run().Status.Job})
	r.suspendJob(true)
	r.step()
	assert.Equal(t, []any{v1.ReasonPreempted, int32(0)}, []any{r.run().Status.Reason, r.run().Status.RetriesUsed})
}

func TestAJobThatWaitedInAnotherQueueIsMadeAgain(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1})
	r.gate = suspendingGate{}
	r.step()
	r.restart()
	for range 3 {
		r.step()
	}
	assert.Nil(t, r.jobs()[0].Spec.Suspend)
	assert.EqualValues(t, 1, r.run().Status.Attempts)
}

func TestAStoredStatusThatNamesAMissingJobRestartsWithNoRetry(t *testing.T) {
	r := newRig(t, v1.Spec{})
	r.step()
	r.step()
	require.NoError(t, r.api.Delete(t.Context(), &r.jobs()[0]))
	r.restart()
	r.step()
	r.wait(r.step())
	r.step()
	r.step()
	status := r.run().Status
	assert.Equal(t, []any{int32(2), int32(0), r.jobs()[0].Name}, []any{status.Attempts, status.RetriesUsed, status.Job})
}
