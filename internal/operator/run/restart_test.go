package run

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/job"
)

// reach lets the operator read a log that ends at that step; at 0, one with no figures.
func (r *rig) reach(step int) {
	r.readLog = func(context.Context, string, string) (string, error) {
		if step == 0 {
			return "loading", nil
		}
		return fmt.Sprintf(`TUNING_PROGRESS {"step":%d,"totalSteps":999}`, step), nil
	}
	r.wait(logInterval)
	r.step()
}

func TestPreemptionsEndARunOnlyIfItGetsNoFurther(t *testing.T) {
	const many = 120
	for name, c := range map[string]struct {
		spec     v1.Spec
		stepIn   func(attempt int) int
		attempts int
	}{
		"never a step":                      {v1.Spec{}, func(int) int { return 0 }, 10},
		"the same steps again and again":    {v1.Spec{}, func(attempt int) int { return 50 - attempt%2 }, 12},
		"a new step now and then":           {v1.Spec{}, func(attempt int) int { return attempt / 9 }, many},
		"its own trainer, which says none":  {v1.Spec{Image: "own"}, func(int) int { return 0 }, 100},
		"its own trainer, which says where": {v1.Spec{Image: "own"}, func(int) int { return 7 }, 11},
	} {
		r := newRig(t, c.spec)
		for attempt := 1; attempt <= many && r.run().Status.State != v1.Failed; attempt++ {
			r.attempt(corev1.PodRunning)
			r.reach(c.stepIn(attempt))
			r.deletePods()
			r.step()
			r.restart()
		}
		status := r.run().Status
		assert.EqualValues(t, c.attempts, status.Attempts, name)
		assert.Equal(t, c.attempts < many, status.Reason == v1.ReasonNoProgress, name)
		assert.Zero(t, status.RetriesUsed, name)
	}
}

func TestGivingWayNeverEndsARun(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1})
	for range 2 * maxRestartsWithoutProgress {
		r.attempt(corev1.PodRunning)
		require.NoError(t, job.Preempt(t.Context(), r.api, r.run(), "A model needs the GPUs."))
		r.restart()
		r.step()
		require.Equal(t, "A model needs the GPUs.", r.run().Status.Message)
	}
	assert.Zero(t, r.run().Status.RestartsWithoutProgress)
}

func TestASuspendedRunLeavesTheLineOfAFallback(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1, Suspend: true})
	run := r.run()
	run.Status = v1.Status{State: v1.Queued, Pool: "spare", FallbackFrom: "gpu"}
	require.NoError(t, r.api.Status().Update(t.Context(), run))
	r.step()
	assert.Equal(t, []string{"gpu", ""}, []string{r.run().Status.Pool, r.run().Status.FallbackFrom})
}

func (r *rig) stuckOnANode(reason string) {
	r.attemptWith(corev1.PodStatus{
		Phase:             corev1.PodPending,
		Conditions:        []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(r.time.Now())}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: job.Container, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}},
	})
	r.wait(time.Hour)
	r.step()
}

func TestStartThatTimesOutStandsAsideForLongerEachTimeAndThenFails(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1})
	for _, minutes := range []time.Duration{15, 30, 60, 120, 240, 240, 240, 240, 240} {
		r.stuckOnANode("ContainerCreating")
		r.restart()
		require.Equal(t, minutes*time.Minute, r.step())
		assert.Equal(t, v1.ReasonStartTimedOut, r.run().Status.Reason)
		assert.Empty(t, r.jobs())
		r.wait(minutes * time.Minute)
		r.deletePods()
		r.step()
	}
	r.stuckOnANode("ContainerCreating")
	r.step()
	assert.Equal(t, v1.ReasonNoProgress, r.run().Status.Reason)
	assert.Zero(t, r.run().Status.RetriesUsed)
	assert.True(t, *r.jobs()[0].Spec.Suspend, "its pod would keep the node")
}

func TestImageThatCannotBePulledUsesUpRetries(t *testing.T) {
	r := newRig(t, v1.Spec{Retries: 1})
	for range 2 {
		r.stuckOnANode("ErrImagePull")
		r.wait(time.Minute)
	}
	assert.Equal(t, v1.ReasonRetriesExhausted, r.run().Status.Reason)
	assert.Contains(t, r.run().Status.Message, "can't be pulled")
}

func TestRefusedJobSaysWhyAndGivesUpItsQuota(t *testing.T) {
	for _, refusal := range []error{apierrors.NewBadRequest("webhook denied it"), apierrors.NewInternalError(errors.New("webhook is down"))} {
		r := newRig(t, v1.Spec{GPUs: 1})
		r.jobRefusal = refusal
		r.step()
		r.step()
		r.wait(29 * time.Minute)
		r.step()
		assert.Equal(t, v1.ReasonJobRefused, r.run().Status.Reason)
		r.wait(time.Minute)
		r.step()
		assert.Equal(t, v1.ReasonStartTimedOut, r.run().Status.Reason)
		assert.Contains(t, r.run().Status.Message, "webhook")
		assert.Empty(t, r.run().Status.Job)
	}
}

func TestOnlyTheBuiltInTrainerOnAGPUIsStoppedForTakingNoStep(t *testing.T) {
	for name, c := range map[string]struct {
		spec     v1.Spec
		readable bool
		want     string
	}{
		"hung":            {v1.Spec{GPUs: 1}, true, v1.ReasonRetriesExhausted},
		"log unreadable":  {v1.Spec{GPUs: 1}, false, v1.ReasonTraining},
		"on CPU":          {v1.Spec{}, true, v1.ReasonTraining},
		"its own trainer": {v1.Spec{GPUs: 1, Image: "own"}, true, v1.ReasonTraining},
	} {
		r := newRig(t, c.spec)
		unreadable := r.readLog
		r.attempt(corev1.PodRunning)
		for step := range 3 {
			r.reach(step)
			r.wait(119 * time.Minute)
			r.step()
			require.Equal(t, v1.ReasonTraining, r.run().Status.Reason, name)
		}
		if !c.readable {
			r.readLog = unreadable
		}
		r.wait(time.Minute)
		r.step()
		assert.Equal(t, c.want, r.run().Status.Reason, name)
	}
}
