package run

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

// This file takes a run from the queue to the start of an attempt. The gate says when the run's next Job is created,
// and the attempt begins when that Job exists and is not suspended.

// admissionTime is how long a Job may stay suspended while there is room for it, before the status says that it waits.
const admissionTime = 5 * time.Second

// isNextJob reports whether the Job is that of the attempt which the run waits to begin. A run that an older operator
// put in line loses that Job until it has been prepared.
func (r *runReconciler) isNextJob(j *batchv1.Job) bool {
	status := &r.run.Status
	return status.Job == "" && !status.State.Finished() && !r.run.NeedsPreparing() && j.Name == job.NextName(r.run)
}

// awaitAdmission keeps the run in line for as long as it can start, and begins its attempt.
func (r *runReconciler) awaitAdmission(ctx context.Context, owned *objects, verdict admission.Verdict, judged bool) error {
	var next *batchv1.Job
	for i := range owned.jobs.Items {
		if r.isNextJob(&owned.jobs.Items[i]) {
			next = &owned.jobs.Items[i]
		}
	}
	stop, mustStop := r.reasonToStop()
	switch resumesAt := r.run.Status.NextAttemptTime; {
	case next != nil && next.DeletionTimestamp != nil:
		return nil
	// This comes first, since the Job may even have ended while the operator was down.
	case next != nil && job.HasStarted(next):
		r.beginAttempt(next)
		return nil
	case mustStop:
		r.stop(stop)
		return r.withdraw(ctx, next)
	case resumesAt != nil && r.now.Before(resumesAt.Time):
		r.wakeAt(resumesAt.Time)
		return r.withdraw(ctx, next)
	}
	r.run.Status.NextAttemptTime = nil
	if next == nil && r.hasEarlierPods(owned) {
		r.waitForEarlierPods()
		return nil
	}
	if !judged {
		return nil // The planner wakes the run when it has a verdict.
	}
	if moved := r.leaveFallbackLine(); moved {
		return r.withdraw(ctx, next)
	}
	switch {
	case verdict.InLine() && r.now.Before(r.nextAttempt):
		r.wakeAt(r.nextAttempt)
		return nil
	case !r.gate.WantsJob(verdict):
		r.wait(verdict)
		return r.withdraw(ctx, next)
	}
	return r.keepNextJob(ctx, next, verdict)
}

// keepNextJob creates the run's next Job, replaces one that is out of date, or says why it is still suspended.
func (r *runReconciler) keepNextJob(ctx context.Context, next *batchv1.Job, verdict admission.Verdict) error {
	begun := r.run.DeepCopy()
	begun.Status.Job = job.NextName(r.run)
	wanted := r.builder.Job(begun, r.gate.Mark)
	if next == nil || r.roomSince.IsZero() {
		r.roomSince = r.now
	}
	switch {
	case next == nil:
		r.builder.AddPoolLimits(wanted, r.run, r.queue.Limits(r.run))
		r.wakeAt(r.now.Add(time.Minute))
		return r.handleCreateError(r.create(ctx, wanted))
	case job.Differs(next, wanted):
		return r.withdraw(ctx, next)
	case verdict.State == v1.Queued:
		r.wait(verdict)
		r.roomSince = time.Time{}
	case r.now.Sub(r.roomSince) < admissionTime:
		r.wakeAt(r.roomSince.Add(admissionTime))
	default:
		r.wait(admission.Verdict{State: v1.Queued, Reason: v1.ReasonWaitingForPool, Message: r.gate.ExplainWait(next)})
	}
	return nil
}

// withdraw deletes a suspended Job, unless it has changed since it was read: it may just have been admitted.
func (r *runReconciler) withdraw(ctx context.Context, suspended *batchv1.Job) error {
	if suspended == nil {
		return nil
	}
	unchanged := client.Preconditions{ResourceVersion: &suspended.ResourceVersion}
	return client.IgnoreNotFound(r.client.Delete(ctx, suspended, withDependents, unchanged))
}

// hasEarlierPods reports whether a pod from before the next attempt may still write to the run's folder.
// The cache may show the next attempt's pods before their Job.
func (r *runReconciler) hasEarlierPods(owned *objects) bool {
	earlier := *owned
	earlier.pods.Items = slices.DeleteFunc(slices.Clone(owned.pods.Items), func(pod corev1.Pod) bool {
		return pod.Labels[batchv1.JobNameLabel] == job.NextName(r.run) && pod.DeletionTimestamp == nil
	})
	return r.hasLivePods(&earlier)
}

func (r *runReconciler) waitForEarlierPods() {
	if !r.wasPreemptedForOthers() && r.run.Status.Reason != v1.ReasonPreparing {
		r.setStarting("Waiting for the pods of the last attempt to stop.")
	}
	r.wakeAt(r.now.Add(recheckInterval))
}

// wait puts the verdict in the status. A run that gave up its GPUs goes on saying so for as long as it is in line.
func (r *runReconciler) wait(verdict admission.Verdict) {
	if !r.wasPreemptedForOthers() || !verdict.InLine() {
		r.setState(verdict.State, verdict.Reason, verdict.Message)
	}
}

func (r *runReconciler) wasPreemptedForOthers() bool {
	return r.run.Status.Reason == v1.ReasonReclaimed || r.run.Status.Reason == v1.ReasonOutranked
}

func (r *runReconciler) beginAttempt(started *batchv1.Job) {
	status := &r.run.Status
	// If the run was moved just as its Job started, the next reconcile sees that it is in the wrong pool.
	if pool := started.Annotations[job.PoolAnnotation]; r.run.Spec.GPUs > 0 && pool != status.Pool {
		status.Pool, status.FallbackFrom = pool, ""
	}
	status.Job, status.Fitted = started.Name, true
	status.Attempts++
	r.progressAt, r.refusedSince, r.preparing, r.firstSighting = time.Time{}, time.Time{}, 0, sighting{}
	if status.StartTime == nil {
		status.StartTime = r.timestamp()
	}
	r.setStarting(startingMessage)
}

// endSuspendedAttempt is for an attempt whose Job has been suspended since it began.
func (r *runReconciler) endSuspendedAttempt(ctx context.Context, a attempt.Attempt) error {
	why, err := r.gate.ExplainSuspension(ctx, a.Job)
	switch {
	case err != nil:
		return err
	case why.Reclaimed:
		const goesOn = " The run goes on from its last checkpoint when there is room, and no retry is used."
		r.preempt(admission.Verdict{State: v1.Queued, Reason: v1.ReasonReclaimed, Message: why.Message + goesOn})
	// The operator's own limits end any other slow start. The wait for a first node has none, so it must not add up to NoProgress.
	case why.Unstarted && !slices.ContainsFunc(a.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }):
		r.preempt(admission.Verdict{State: v1.Pending, Reason: v1.ReasonWaitingForNode, Message: why.Message + " The run goes on waiting for a node."})
	default:
		r.restartAfterPreemption(why.Message)
	}
	return nil
}
