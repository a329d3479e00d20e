package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

var withData = v1.Spec{GPUs: 1, DataSetName: "tickets", Retries: 1}

func (r *rig) preparations() []corev1.Pod {
	var pods corev1.PodList
	require.NoError(r.t, r.api.List(r.t.Context(), &pods, client.HasLabels{job.PreparationLabel}))
	return pods.Items
}

// preparing takes the run to its one preparing pod.
func (r *rig) preparing() *corev1.Pod {
	r.step()
	r.step()
	require.Len(r.t, r.preparations(), 1)
	require.Equal(r.t, v1.ReasonPreparing, r.run().Status.Reason)
	return &r.preparations()[0]
}

func (r *rig) setPod(pod *corev1.Pod, status corev1.PodStatus) {
	pod.Status = status
	require.NoError(r.t, r.api.Status().Update(r.t.Context(), pod))
	r.step()
}

func (r *rig) setStatus(status v1.Status) {
	run := r.run()
	run.Status = status
	require.NoError(r.t, r.api.Status().Update(r.t.Context(), run))
}

func inState(phase corev1.PodPhase, state corev1.ContainerState) corev1.PodStatus {
	return corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: job.Container, State: state}}}
}

func failedWith(exit corev1.ContainerStateTerminated) corev1.PodStatus {
	return inState(corev1.PodFailed, corev1.ContainerState{Terminated: &exit})
}

func reported(reason string) corev1.PodStatus {
	return failedWith(corev1.ContainerStateTerminated{ExitCode: 1, Message: `{"reason":"` + reason + `","message":"why"}`})
}

var working = inState(corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})

func TestPreparingIsNoAttemptAndCostsNoGPUTimeOrDeadline(t *testing.T) {
	spec := withData
	spec.ActiveDeadlineSeconds = new(int32(60))
	r := newRig(t, spec)
	pod := r.preparing()
	pod.Spec.NodeName = "cpu"
	require.NoError(t, r.api.Update(t.Context(), pod))
	r.setPod(pod, working)
	r.wait(time.Hour)
	r.restart()
	r.setPod(r.preparing(), corev1.PodStatus{Phase: corev1.PodSucceeded})
	r.step() // The first step has created the Job, and this one begins the attempt.
	status := r.run().Status
	assert.Equal(t, v1.PreparationDone, status.Preparation)
	assert.Equal(t, []any{v1.ReasonStarting, int32(1), int64(0)}, []any{status.Reason, status.Attempts, status.GPUSeconds})

	assert.Contains(t, r.settings(), `"gpus":1`)
	assert.Len(t, r.preparations(), 1, "its log stays")
}

func TestOnlyNewRunsOfTheBuiltInTrainerOnGPUsArePrepared(t *testing.T) {
	for name, spec := range map[string]v1.Spec{
		"its own image":     {GPUs: 1, DataSetName: "tickets", Image: "own"},
		"its own command":   {GPUs: 1, Command: []string{"own"}},
		"on CPU":            {DataSetName: "tickets"},
		"only startFrom":    {GPUs: 1, StartFrom: "runs/earlier"},
		"begun before this": withData,
	} {
		r := newRig(t, spec)
		if name == "begun before this" {
			r.setStatus(v1.Status{State: v1.Queued, Attempts: 1})
		}
		r.step()
		r.step()
		assert.Len(t, r.jobs(), 1, name)
		assert.Empty(t, r.preparations(), name)
	}
}

func TestRunIsPreparedOnlyOnceItHasWeightsToStartFrom(t *testing.T) {
	spec := withData
	spec.StartFrom = "first"
	r := newRig(t, spec)
	r.setEarlier(v1.Spec{}, v1.Status{State: v1.Running})
	r.step()
	assert.Empty(t, r.preparations())
	r.setEarlier(v1.Spec{}, v1.Status{State: v1.Succeeded, Output: "runs/first-old/model"})
	assert.Contains(t, r.preparing().Annotations["myorg.example.com/settings"], `"startFrom":"runs/first-old/model"`)
}

func TestAQueuedJobOfAnOlderOperatorIsWithdrawnUntilTheRunIsPrepared(t *testing.T) {
	r := newRig(t, withData)
	r.gate = suspendingGate{}
	queued := r.run()
	queued.Status.Job = job.NextName(queued)
	require.NoError(t, r.api.Create(t.Context(), r.builder.Job(queued, r.gate.Mark)))
	r.setStatus(v1.Status{State: v1.Queued})
	pod := r.preparing()
	assert.Equal(t, []batchv1.Job{}, r.jobs())
	r.setPod(pod, corev1.PodStatus{Phase: corev1.PodSucceeded})
	r.restart()
	r.gate = suspendingGate{}
	r.step()
	assert.Len(t, r.jobs(), 1)
	r.wait(admissionTime)
	r.step()
	r.step()
	assert.Equal(t, v1.PreparationDone, r.run().Status.Preparation)
}

func TestWhatOnlyTheCPUNodeLacksLeavesTheDataToTheFirstAttempt(t *testing.T) {
	unscheduled := func(message string) corev1.PodStatus {
		return corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message},
		}}
	}
	for cause, c := range map[string]struct {
		status corev1.PodStatus
		after  time.Duration
	}{
		"ran out of memory":  {status: failedWith(corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"})},
		"exited 1: why":      {status: reported("NoRoom")},
		"exited 132":         {status: failedWith(corev1.ContainerStateTerminated{ExitCode: 132})},
		"low on disk":        {status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk"}},
		"ran out of time":    {status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "DeadlineExceeded"}},
		"can mount":          {status: unscheduled("1 node(s) didn't match PersistentVolume's node affinity")},
		"Insufficient cpu":   {unscheduled("Insufficient cpu"), 10 * time.Minute},
		"no data in 2 hours": {working, 3 * time.Hour},
	} {
		r := newRig(t, withData)
		lastSign := r.time.Now().Add(time.Hour).Unix()
		r.readLog = func(context.Context, string, string) (string, error) {
			return fmt.Sprintf(`TUNING_PROGRESS {"preparing": %d}`, lastSign), nil
		}
		r.setPod(r.preparing(), c.status)
		if c.after > 0 {
			r.wait(c.after - time.Second)
			r.step()
			assert.Empty(t, r.run().Status.Preparation, cause)
			r.wait(time.Second)
			r.step()
		}
		assert.Equal(t, v1.PreparationSkipped, r.run().Status.Preparation, cause)
		assert.Contains(t, r.run().Status.Message, cause)
		r.settings()
		assert.Equal(t, c.status.Phase == corev1.PodFailed, len(r.preparations()) == 1, "%s: only a pod that has ended stays", cause)
		assert.Zero(t, r.run().Status.RetriesUsed, cause)
	}
}

func TestRefusedPreparingPodIsSkippedButAnOutageIsWaitedOut(t *testing.T) {
	r := newRig(t, withData)
	r.podRefusal = apierrors.NewInternalError(errors.New("webhook is down"))
	assert.Equal(t, recheckInterval, r.step())
	assert.Contains(t, r.run().Status.Message, "webhook is down")
	assert.Empty(t, r.run().Status.Preparation)
	r.podRefusal = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no bare pods"))
	r.step()
	assert.Equal(t, v1.PreparationSkipped, r.run().Status.Preparation)
}

func TestErrorsWhilePreparingUseRetriesAndNoGPU(t *testing.T) {
	r := newRig(t, withData)
	r.setPod(r.preparing(), reported("Error"))
	assert.Equal(t, v1.ReasonRetrying, r.run().Status.Reason)
	r.wait(5 * time.Second)
	last := r.preparing()
	r.setPod(last, reported("Error"))
	r.step()
	assert.Equal(t, v1.ReasonRetriesExhausted, r.run().Status.Reason)
	assert.Contains(t, r.run().Status.Message, "kubectl logs -n llm "+last.Name)
	assert.Len(t, r.preparations(), 1, "its log must stay")
	assert.Empty(t, r.jobs())
}

func TestPreemptedPreparingPodIsMadeAgainButNotForEver(t *testing.T) {
	r := newRig(t, withData)
	for range maxPreparationRestarts + 1 {
		r.setPod(r.preparing(), corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Terminated"})
		r.wait(time.Minute)
	}
	assert.Equal(t, v1.PreparationSkipped, r.run().Status.Preparation)
	assert.Zero(t, r.run().Status.RetriesUsed)
}

func TestModelThatWasTooLargeForThePoolThatTheRunHasLeftFailsNothing(t *testing.T) {
	for pool, want := range map[string]string{"gpu": v1.ReasonModelTooLarge, "large": v1.ReasonPlatformChanged} {
		r := newRig(t, withData)
		r.builder.Platform.Pools["large"] = contract.Pool{}
		pod := r.preparing()
		r.setPod(pod, working)
		r.edit(func(spec *v1.Spec) { spec.Pool = pool })
		r.setPod(pod, reported("ModelTooLarge"))
		assert.Equal(t, want, r.run().Status.Reason)
	}
}

func TestPauseAndRetirementStopThePreparingPod(t *testing.T) {
	for _, stop := range []func(*contract.Platform){
		func(p *contract.Platform) { p.Paused = true },
		func(p *contract.Platform) { p.Retired = []string{key.Namespace} },
	} {
		r := newRig(t, withData)
		r.setPod(r.preparing(), working)
		r.configure = stop
		r.restart()
		r.step()
		r.step()
		assert.Equal(t, v1.Suspended, r.run().Status.State)
		assert.Empty(t, r.preparations())
		r.configure = nil
		r.restart()
		r.preparing()
	}
}

func TestAFileThatMayBeOnAnUnboundVolumeIsLeftToTheFirstAttempt(t *testing.T) {
	for message, want := range map[string]v1.Preparation{"tickets is not on the volume": v1.PreparationSkipped, "row 3 is empty": ""} {
		r := newRig(t, withData)
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: contract.ClaimName}}
		require.NoError(t, r.api.Create(t.Context(), claim))
		report := `{"reason":"BadDataset","message":"` + message + `"}`
		r.setPod(r.preparing(), failedWith(corev1.ContainerStateTerminated{ExitCode: 1, Message: report}))
		status := r.run().Status
		assert.Equal(t, []any{want, want == ""}, []any{status.Preparation, status.State == v1.Failed}, message)
	}
}

func TestPreparingPodFollowsAReadWriteOnceVolumeAndNeverBindsIt(t *testing.T) {
	r := newRig(t, withData)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: contract.ClaimName}}
	require.NoError(t, r.api.Create(t.Context(), claim))
	assert.False(t, attempt.Mounts(r.preparing(), claim.Name))

	again := func() *corev1.Pod {
		r.step()
		r.wait(time.Minute)
		return r.preparing()
	}
	claim.Spec.VolumeName = "disk"
	require.NoError(t, r.api.Update(t.Context(), claim))
	pod := again()
	assert.True(t, attempt.Mounts(pod, claim.Name))
	assert.Nil(t, pod.Spec.Affinity)
	r.setPod(pod, working)

	require.NoError(t, r.api.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: "llm"},
		Spec:       corev1.PodSpec{NodeName: "gpu-node", Volumes: pod.Spec.Volumes},
	}))
	required := again().Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	assert.Equal(t, []string{"gpu-node"}, required.NodeSelectorTerms[0].MatchFields[0].Values)
}

func TestSweepTakesFewSlotsInItsOrderAndHoldsUpNoOtherTeam(t *testing.T) {
	r := newRig(t, withData)
	r.builder.Platform.Namespaces["other"] = contract.Namespace{}
	look := func(run client.ObjectKey) {
		r.plan()
		r.woken = nil
		_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: run})
		require.NoError(t, err)
	}
	add := func(namespace, name, priority string) *v1.ModelTuning {
		run := &v1.ModelTuning{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
		run.Spec = r.run().Spec
		run.Spec.Priority = priority
		r.wait(time.Second)
		require.NoError(t, r.api.Create(t.Context(), run))
		look(client.ObjectKeyFromObject(run))
		return run
	}
	first := r.preparing()
	var last *v1.ModelTuning
	for i := range preparationSlots - 1 {
		last = add(key.Namespace, fmt.Sprint("early-", i), "")
	}
	add(key.Namespace, "older", "")
	add(key.Namespace, "newer", "")
	add(key.Namespace, "urgent", "high")
	add("other", "theirs", "")
	assert.Len(t, r.preparations(), preparationSlots+1)
	assert.True(t, slices.ContainsFunc(r.preparations(), func(pod corev1.Pod) bool { return pod.Namespace == "other" }))

	first.Status = reported("BadDataset")
	require.NoError(t, r.api.Status().Update(t.Context(), first))
	look(key)
	assert.Equal(t, []string{"urgent"}, r.woken)
	require.NoError(t, r.api.Delete(t.Context(), last))
	look(client.ObjectKeyFromObject(last))
	assert.Equal(t, []string{"older"}, r.woken)
}

func TestAnEndedPreparingPodDoesNotHoldBackAChangeOfBucket(t *testing.T) {
	r := newRig(t, withData)
	pod := r.preparing()
	pod.Spec.NodeName = "cpu"
	require.NoError(t, r.api.Update(t.Context(), pod))
	r.setPod(pod, corev1.PodStatus{Phase: corev1.PodSucceeded})
	r.step()
	require.NotEmpty(t, r.run().Status.Job)

	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: contract.ClaimName, Finalizers: []string{"kubernetes.io/pvc-protection"},
		Annotations: map[string]string{contract.OnBucketAnnotation: "true"},
	}}
	require.NoError(t, errors.Join(r.api.Create(t.Context(), claim), r.api.Delete(t.Context(), claim)))
	r.plan()
	assert.Empty(t, r.preparations())
	assert.NotContains(t, r.jobs()[0].Annotations, job.PreemptionAnnotation, "no pod of the attempt has the claim")
}
