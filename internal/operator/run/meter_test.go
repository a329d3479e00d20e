package run

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/job"
)

// newPricedRig has a run of 2 GPUs on nodes of 4, which cost $36 an hour in pool gpu and $72 in pool fast. In gpu, a second costs it half a cent.
func newPricedRig(t *testing.T) *rig {
	r := newRig(t, v1.Spec{GPUs: 2, Retries: 1})
	r.configure = func(stack *contract.Platform) {
		stack.Pools = map[string]contract.Pool{"gpu": {UnitsPerNode: 4, MaxNodes: 1}, "fast": {UnitsPerNode: 4, MaxNodes: 1}}
		stack.NodeHourly = map[string]float64{"gpu": 36, "fast": 72}
	}
	r.restart()
	return r
}

func (r *rig) used() []any {
	return []any{int(r.run().Status.GPUSeconds), r.run().Status.EstimatedCost}
}

func (r *rig) edit(change func(*v1.Spec)) {
	run := r.run()
	change(&run.Spec)
	run.Generation++
	require.NoError(r.t, r.api.Update(r.t.Context(), run))
	r.step()
}

func (r *rig) endPod(phase corev1.PodPhase, code int32) {
	var pods corev1.PodList
	require.NoError(r.t, r.api.List(r.t.Context(), &pods))
	exit := &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.NewTime(r.time.Now())}
	pods.Items[0].Status = corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: job.Container, State: corev1.ContainerState{Terminated: exit}}}}
	require.NoError(r.t, r.api.Status().Update(r.t.Context(), &pods.Items[0]))
}

func TestUseCoversEveryAttemptAndNoTimeInBetween(t *testing.T) {
	r := newPricedRig(t)
	r.attempt(corev1.PodRunning)
	r.wait(100 * time.Second)
	r.endPod(corev1.PodFailed, 1)
	r.wait(time.Hour) // The operator is down.
	r.restart()
	r.step()
	r.step()
	assert.Equal(t, []any{200, "0.5000"}, r.used())

	r.wait(time.Hour)
	r.attempt(corev1.PodRunning)
	r.wait(40 * time.Second)
	r.endPod(corev1.PodSucceeded, 0)
	r.step()
	require.Equal(t, v1.Succeeded, r.run().Status.State)
	r.deletePods()
	r.wait(time.Hour)
	r.step()
	assert.Equal(t, []any{280, "0.7000"}, r.used())
}

func TestUseIsWrittenEveryFiveMinutes(t *testing.T) {
	r := newPricedRig(t)
	r.attempt(corev1.PodRunning)
	version := r.run().ResourceVersion
	r.wait(299 * time.Second)
	r.step()
	assert.Equal(t, version, r.run().ResourceVersion)
	r.wait(time.Second)
	r.step()
	assert.Equal(t, []any{600, "1.5000"}, r.used())
}

func TestPodThatWentWhileTheOperatorWasDownCountsUntilItsJobEnded(t *testing.T) {
	r := newPricedRig(t)
	r.attempt(corev1.PodRunning)
	r.wait(time.Minute)
	ended := r.jobs()[0]
	ended.Status = batchv1.JobStatus{Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobComplete, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(r.time.Now())},
	}}
	require.NoError(t, r.api.Status().Update(t.Context(), &ended))
	r.deletePods()
	r.wait(24 * time.Hour)
	r.restart()
	r.step()
	assert.Equal(t, []any{120, "0.3000"}, r.used())
}

func TestMovedRunPaysEachPoolItsOwnPrice(t *testing.T) {
	r := newPricedRig(t)
	r.attempt(corev1.PodRunning)
	r.wait(80 * time.Second)
	r.edit(func(spec *v1.Spec) { spec.Pool, spec.Suspend = "fast", true })
	r.wait(20 * time.Second) // The old pod saves its checkpoint.
	r.deletePods()
	r.step()
	assert.Equal(t, []any{200, "0.5000"}, r.used())
	assert.Equal(t, v1.Suspended, r.run().Status.State)

	r.wait(time.Hour)
	r.edit(func(spec *v1.Spec) { spec.Suspend = false })
	r.attempt(corev1.PodRunning)
	r.wait(10 * time.Second)
	r.endPod(corev1.PodSucceeded, 0)
	r.step()
	assert.Equal(t, []any{220, "0.6000"}, r.used())
	assert.Equal(t, "fast", r.run().Status.Pool)
	assert.Zero(t, r.run().Status.RetriesUsed)
}

func TestRunThatIsMovedBeforeItsPodsStartLeavesItsJob(t *testing.T) {
	r := newPricedRig(t)
	r.step()
	r.step()
	r.edit(func(spec *v1.Spec) { spec.Pool = "fast" })
	status := r.run().Status
	assert.Equal(t, []string{v1.ReasonPoolChanged, "fast", "", ""}, []string{status.Reason, status.Pool, status.FallbackFrom, status.Job})
}

func TestUnknownPriceIsNoCost(t *testing.T) {
	r := newRig(t, v1.Spec{GPUs: 1})
	r.attempt(corev1.PodRunning)
	r.wait(time.Hour)
	r.step()
	assert.Equal(t, []any{3600, ""}, r.used())
}

func TestTeamsUseOutlastsARestartInOneMetricAndADeletionInTheOther(t *testing.T) {
	r := newPricedRig(t)
	figures := func() []float64 {
		all := series(t, r.metrics)
		return []float64{
			all["modeltuning_gpu_seconds_total[llm]"], all["modeltuning_cost_dollars_total[llm]"],
			all["modeltuning_runs_gpu_seconds[llm]"], all["modeltuning_runs_cost_dollars[llm]"],
		}
	}
	r.attempt(corev1.PodRunning)
	for _, want := range [][]float64{{600, 1.5, 600, 1.5}, {600, 1.5, 1200, 3}} {
		r.restart()
		r.wait(5 * time.Minute)
		r.step()
		assert.Equal(t, want, figures())
	}
	require.NoError(t, r.api.Delete(t.Context(), r.run()))
	r.step()
	assert.Equal(t, []float64{600, 1.5, 0, 0}, figures())
}
