package run

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/admission/kueue"
	"gke-gpu-platform/internal/operator/job"
)

// Under Kueue a run waits as a suspended Job, its ticket. The ticket becomes an attempt only when Kueue admits it, so that
// status.job, status.attempts and status.startTime mean the same under either queue.

// admissionTime is how long Kueue may take to admit a run for which there is room, before the status says that it waits.
const admissionTime = 5 * time.Second

// isTicket reports whether the Job is the one with which the run waits. A run that an older operator put in line
// loses its ticket until it has been prepared.
func (r *runReconciler) isTicket(j *batchv1.Job) bool {
	status := &r.run.Status
	return r.builder.Platform.Kueue != nil && status.Job == "" && !status.State.Finished() && !r.run.NeedsPreparing() &&
		j.Name == job.NextName(r.run)
}

// waitForKueue keeps the run's ticket in line for as long as the run can start, and begins the attempt when it is admitted.
func (r *runReconciler) waitForKueue(ctx context.Context, owned *objects, verdict admission.Verdict, judged bool) error {
	var ticket *batchv1.Job
	for i := range owned.jobs.Items {
		if r.isTicket(&owned.jobs.Items[i]) {
			ticket = &owned.jobs.Items[i]
		}
	}
	switch {
	case ticket != nil && ticket.DeletionTimestamp != nil:
		return nil
	// This comes first, since the Job may even have ended while the operator was down.
	case ticket != nil && (!job.HeldByKueue(ticket) || ticket.Status.Succeeded+ticket.Status.Failed > 0):
		// If the run was moved just as Kueue admitted it, the next reconcile sees that it is in the wrong pool.
		if pool := ticket.Annotations[job.PoolAnnotation]; r.run.Spec.GPUs > 0 && pool != r.run.Status.Pool {
			r.run.Status.Pool, r.run.Status.FallbackFrom = pool, ""
		}
		r.run.Status.Fitted = true
		r.beginAttempt()
		return nil
	case r.suspendOrExpire() || r.waitAfterAbandonedStart():
		return r.withdraw(ctx, ticket)
	case !judged || ticket == nil && r.waitForEarlierPods(owned):
		return nil
	case r.leaveFallbackLine():
		return r.withdraw(ctx, ticket)
	case !verdict.InLine():
		r.wait(verdict)
		return r.withdraw(ctx, ticket)
	case r.now.Before(r.nextAttempt):
		r.wakeAt(r.nextAttempt)
		return nil
	}

	next := r.run.DeepCopy()
	next.Status.Job = job.NextName(r.run)
	wanted := r.builder.Job(next)
	if ticket == nil || r.roomSince.IsZero() {
		r.roomSince = r.now
	}
	switch {
	case ticket == nil:
		r.builder.AddPoolLimits(wanted, r.run, r.queue.Limits(r.run))
		r.wakeAt(r.now.Add(time.Minute))
		return r.handleCreateError(r.create(ctx, wanted))
	case ticket.Annotations[job.SpecAnnotation] != wanted.Annotations[job.SpecAnnotation] || ticket.Labels[job.PriorityLabel] != wanted.Labels[job.PriorityLabel]:
		return r.withdraw(ctx, ticket)
	case verdict.State == v1.Queued:
		r.wait(verdict)
		r.roomSince = time.Time{}
	case r.now.Sub(r.roomSince) < admissionTime:
		r.wakeAt(r.roomSince.Add(admissionTime))
	default:
		r.wait(admission.Verdict{State: v1.Queued, Reason: v1.ReasonWaitingForPool, Message: fmt.Sprintf(
			"Kueue has not admitted Job %s. If that lasts, see kubectl describe workloads -n %s, and check that Kueue runs.", ticket.Name, r.run.Namespace)})
	}
	return nil
}

// withdraw takes a ticket out of the line, unless it has changed since it was read: Kueue may just have admitted it.
func (r *runReconciler) withdraw(ctx context.Context, ticket *batchv1.Job) error {
	if ticket == nil {
		return nil
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, ticket, withDependents, client.Preconditions{ResourceVersion: &ticket.ResourceVersion}))
}

// stoppedByKueue ends an attempt whose Job Kueue has suspended again.
func (r *runReconciler) stoppedByKueue(ctx context.Context, stopped *batchv1.Job) error {
	stop, err := kueue.WhyStopped(ctx, r.live, stopped)
	const goesOn = " The run goes on from its last checkpoint when there is room, and no retry is used."
	switch {
	case err != nil:
		return err
	case stop.ForOwner:
		r.giveWay(admission.Verdict{State: v1.Queued, Reason: v1.ReasonReclaimed, Message: "Its GPUs were borrowed, and the team that is guaranteed them wants them back." + goesOn})
	case stop.ForFairness:
		r.giveWay(admission.Verdict{State: v1.Queued, Reason: v1.ReasonReclaimed, Message: "Its GPUs were borrowed, and another team that waits has less than its fair share." + goesOn})
	default:
		r.restartAfterPreemption(fmt.Sprintf("Job %s was suspended (%s).", stopped.Name, stop.Message))
	}
	return nil
}
