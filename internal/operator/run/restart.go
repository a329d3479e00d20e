package run

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/job"
)

// This file has every way to end an attempt and start another. These limits keep a run from restarting for ever.
const (
	// A run fails after this many restarts in a row that use no retry and reach no new step.
	maxRestartsWithoutProgress = 10
	// The limit is higher for a run's own trainer that reports no steps, since it may be making progress unseen.
	maxRestartsWithoutReports = 100
	// The built-in trainer may go this long without a step. It must download the model before its first step.
	stallTimeout = 2 * time.Hour
)

// retry restarts the run after an error of its own, or fails the run if no retry is left.
func (r *runReconciler) retry(cause string) {
	status := &r.run.Status
	if status.RetriesUsed >= r.run.Spec.Retries {
		logged := "job/" + status.Job
		if r.run.NeedsPreparing() {
			logged = job.PreparationName(r.run)
		}
		r.setState(v1.Failed, v1.ReasonRetriesExhausted, fmt.Sprintf("No retry is left (retries: %d); see kubectl logs -n %s %s. %s",
			r.run.Spec.Retries, r.run.Namespace, logged, cause))
		return
	}
	status.RetriesUsed++
	r.restart(v1.ReasonRetrying, fmt.Sprintf("Retry %d of %d. %s", status.RetriesUsed, r.run.Spec.Retries, cause),
		5*time.Second<<min(status.RetriesUsed-1, 6))
}

// endIfStalled ends an attempt that has stopped taking steps. It spares a run's own trainer, whose steps may be rare or
// unreported, and a run on CPU, whose steps may really be that slow.
func (r *runReconciler) endIfStalled() {
	if !r.run.Spec.OwnTrainer() && r.run.Spec.GPUs > 0 && r.now.Sub(r.progressAt) >= stallTimeout {
		r.retry(fmt.Sprintf("The trainer took no step in %.0f hours, and was stopped.", stallTimeout.Hours()))
	}
}

// restartAfterPreemption restarts the run without using a retry.
func (r *runReconciler) restartAfterPreemption(cause string) {
	if !r.failIfNoProgress(cause) {
		// The wait grows with each attempt, in case every new pod is evicted at once.
		r.restart(v1.ReasonPreempted, cause+" The run goes on from its last checkpoint, and no retry is used.",
			time.Duration(min(r.run.Status.Attempts, 60))*time.Second)
	}
}

// preempt ends the attempt because other work has a better right to its GPUs. That is no fault, so no limit counts it.
func (r *runReconciler) preempt(verdict admission.Verdict) {
	r.run.Status.Job, r.nextAttempt = "", r.now
	if verdict == admission.Outranked {
		r.nextAttempt = r.now.Add(r.gate.Options().PreemptionDelay)
	}
	r.setState(verdict.State, verdict.Reason, verdict.Message)
}

// abandonStart takes the run out of the queue for a while. The queue is oldest first, so the run would otherwise take
// the same nodes straight back, and neither the autoscaler nor a younger run would get them.
func (r *runReconciler) abandonStart(cause string) {
	if r.failIfNoProgress(cause) {
		return
	}
	status := &r.run.Status
	wait := 15 * time.Minute << min(max(status.RestartsWithoutProgress-1, 0), 4)
	status.Job, status.NextAttemptTime = "", new(metav1.NewTime(r.now.Add(wait)).Rfc3339Copy())
	r.setState(v1.Queued, v1.ReasonStartTimedOut, fmt.Sprintf("%s The run has given up its GPUs and queues again at %s; "+
		"suspend and resume it to try sooner. No retry is used.", cause, status.NextAttemptTime.UTC().Format(time.RFC3339)))
}

// failIfNoProgress counts a restart that uses no retry, and reports whether it was one too many.
func (r *runReconciler) failIfNoProgress(cause string) bool {
	status := &r.run.Status
	done, _, _ := strings.Cut(status.Progress, "/")
	if step, _ := strconv.ParseInt(done, 10, 64); step > status.FurthestStep {
		status.FurthestStep, status.RestartsWithoutProgress = step, 0
		return false
	}
	status.RestartsWithoutProgress++
	limit := int32(maxRestartsWithoutProgress)
	if r.run.Spec.OwnTrainer() && status.Progress == "" {
		limit = maxRestartsWithoutReports
	}
	if status.RestartsWithoutProgress < limit {
		return false
	}
	r.setState(v1.Failed, v1.ReasonNoProgress, fmt.Sprintf("%d attempts in a row got no further than step %d. "+
		"Mend the cause, or use a lower checkpointSeconds or a pool that is not Spot. The last: %s", limit, status.FurthestStep, cause))
	return true
}

// restart ends the attempt. The next reconcile deletes its Job, and the run keeps its old place in the queue.
func (r *runReconciler) restart(reason, message string, wait time.Duration) {
	r.run.Status.Job, r.nextAttempt = "", r.now.Add(wait)
	r.setState(v1.Pending, reason, message)
}
