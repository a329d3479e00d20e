package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

const (
	startingMessage = "Admitted. Waiting for its pods to start; pulling the image can take minutes."
	logInterval     = 10 * time.Second
	// Each read goes through the API server to a kubelet. With more than 50 runs, each log is read less often.
	logReadsPerSecond = 5
)

// follow tracks the attempt that the status names.
func (r *runReconciler) follow(ctx context.Context, a attempt.Attempt) error {
	outcome := a.Outcome()
	if outcome.Phase == attempt.Preempted {
		// Jobs and pods have separate caches, so a pod can wrongly seem to be gone. Check with the API server.
		owned, err := r.list(ctx, r.live, client.MatchingLabels{contract.RunLabel: string(r.run.UID)})
		if err != nil {
			return err
		}
		a = r.currentAttempt(owned)
		outcome = a.Outcome()
	}
	r.recordProgress(outcome.Report)
	outcome.Message = r.withTeamNote(outcome.Message)
	verdict, judged := r.queue.Verdict(r.run)

	stop, mustStop := r.reasonToStop()
	switch {
	case outcome.Phase == attempt.Succeeded:
		r.run.Status.Output, r.run.Status.BaseModel = outcome.Output, outcome.BaseModel
		r.setState(v1.Succeeded, outcome.Reason, outcome.Message)
	case outcome.Phase == attempt.Failed && r.fallbackIsTooSmall(outcome.Reason):
		r.leaveUnfitPool()
	case outcome.Phase == attempt.Failed:
		r.setState(v1.Failed, outcome.Reason, outcome.Message)
	case mustStop:
		r.stop(stop)
	case r.wasMoved():
		r.moveTo(r.run.Spec.Pool, "The run's spec.pool has changed.")
	case outcome.Phase == attempt.Errored:
		r.retry(outcome.Message)
	case judged && verdict.EndsAttempt():
		r.preempt(verdict)
	case a.Job != nil && a.Job.Annotations[job.PreemptionAnnotation] != "":
		r.preempt(admission.Verdict{State: v1.Pending, Reason: v1.ReasonPreempted, Message: a.Job.Annotations[job.PreemptionAnnotation]})
	case job.IsSuspended(a.Job):
		return r.endSuspendedAttempt(ctx, a)
	case outcome.Phase == attempt.Preempted:
		r.restartAfterPreemption(outcome.Message)
	case outcome.Phase == attempt.Incomplete:
		r.abandonStart(outcome.Message)
	case outcome.Phase == attempt.Undecided:
		r.wakeAt(r.now.Add(recheckInterval))
	case outcome.Phase == attempt.Training:
		if r.run.Status.State != v1.Running { // Otherwise the message may have the time left.
			r.setTraining("")
		}
		r.readProgress(ctx, a)
	default:
		return r.start(ctx, a)
	}
	return nil
}

// start says what the attempt's pods are waiting for.
func (r *runReconciler) start(ctx context.Context, a attempt.Attempt) error {
	wanted := r.builder.Job(r.run, r.gate.Mark)
	tooLarge, _ := admission.ExceedsPool(r.builder.Platform, r.run)
	if tooLarge != "" || a.Job != nil && a.Job.Annotations[job.SpecAnnotation] != wanted.Annotations[job.SpecAnnotation] {
		r.restart(v1.ReasonPlatformChanged, "The stack or the run's variables changed before the pods started, so they are made again. No retry is used.", 0)
		return nil
	}
	// Check for timeouts each minute. Any change to the Job or its pods wakes the run sooner.
	r.wakeAt(r.now.Add(time.Minute))
	if a.Job == nil {
		r.restartAfterPreemption(fmt.Sprintf("Job %s is gone.", r.run.Status.Job))
		return nil
	}
	events, err := r.eventsAbout(ctx, a)
	if err != nil {
		return err
	}
	reason, message := a.Obstacle(events)
	message = r.withTeamNote(message)
	switch overdue := a.Overdue(reason, message); {
	case r.fallBack(a.WithoutNode(events)):
	case overdue != nil && overdue.Phase == attempt.Errored:
		r.retry(overdue.Message)
	case overdue != nil:
		r.abandonStart(overdue.Message)
	case reason != "":
		r.setState(v1.Pending, reason, message)
	default:
		r.setStarting(startingMessage)
	}
	return nil
}

// handleCreateError puts the API server's refusal of the attempt's objects in the status. It returns any other error.
func (r *runReconciler) handleCreateError(err error) error {
	var answer apierrors.APIStatus
	switch {
	case !errors.As(err, &answer) || apierrors.IsTooManyRequests(err):
		return err
	case permanentlyInvalid(answer.Status()):
		r.setState(v1.Failed, v1.ReasonJobInvalid, fmt.Sprintf("Kubernetes can't run this spec. If it is too long, put long text on the volume, "+
			"and not in parameters or command. The API server says: %v", err))
		return nil
	case r.refusedSince.IsZero():
		r.refusedSince = r.now
	}
	cause := fmt.Sprintf("The API server refuses the run's objects: %v.", err)
	if r.now.Sub(r.refusedSince) >= attempt.StartTimeout {
		r.refusedSince = time.Time{}
		r.abandonStart(cause)
	} else {
		r.setState(v1.Pending, v1.ReasonJobRefused, cause+" They are tried again every minute.")
	}
	return nil
}

// permanentlyInvalid reports whether no cluster would accept the object. A denial by an admission policy also has the
// reason Invalid, but it names no field, and an administrator can lift it.
func permanentlyInvalid(answer metav1.Status) bool {
	return answer.Reason == metav1.StatusReasonRequestEntityTooLarge ||
		answer.Reason == metav1.StatusReasonInvalid && answer.Details != nil &&
			slices.ContainsFunc(answer.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// setStarting sets the reason Starting, unless the status shows why the run restarted, which is more useful.
func (r *runReconciler) setStarting(message string) {
	if reason := r.run.Status.Reason; reason != v1.ReasonPreempted && reason != v1.ReasonRetrying && reason != v1.ReasonPoolChanged {
		r.setState(v1.Pending, v1.ReasonStarting, message)
	}
}

// readProgress is best effort: a log that can't be read says nothing about the training.
func (r *runReconciler) readProgress(ctx context.Context, a attempt.Attempt) {
	if !r.now.Before(r.nextLogRead) {
		// Skip the first read, because a trainer that has just started has logged nothing yet.
		if leader := a.Leader(); leader != nil && !r.nextLogRead.IsZero() {
			tail, err := r.readLog(ctx, leader.Namespace, leader.Name)
			if err != nil {
				log.FromContext(ctx).V(1).Info("log not read", "cause", err)
			}
			before, report := r.run.Status.Progress, attempt.Progress(tail)
			r.recordProgress(report)
			if r.run.Status.Progress != before {
				r.estimateTimeLeft(report)
			}
			if r.progressAt.IsZero() || r.run.Status.Progress != before || report.Preparing > r.preparing {
				r.progressAt, r.preparing = r.now, report.Preparing
			} else if err == nil {
				r.endIfStalled()
			}
		}
		due := r.now.Add(logInterval)
		r.nextLogRead = due.Add(r.logReads.ReserveN(due, 1).DelayFrom(due))
	}
	r.wakeAt(r.nextLogRead)
}
