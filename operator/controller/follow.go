package controller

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

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/attempt"
	"gke-gpu-platform/operator/job"
	"gke-gpu-platform/operator/queue"
)

const (
	startingMessage = "Admitted. Waiting for its pods to start; pulling the image can take minutes."
	logInterval     = 10 * time.Second
	// Each read goes through the API server to a kubelet. Past 50 runs, the interval stretches.
	logReadsPerSecond = 5
)

// follow tracks the attempt that the status names.
func (p *pass) follow(ctx context.Context, a attempt.Attempt) error {
	outcome := a.Outcome()
	if outcome.Phase == attempt.Preempted {
		// Jobs and pods are cached apart, so a pod can seem gone when it is not, or when it succeeded.
		owned, err := p.list(ctx, p.live, client.MatchingLabels{job.RunLabel: string(p.run.UID)})
		if err != nil {
			return err
		}
		a = p.attemptIn(owned)
		outcome = a.Outcome()
	}
	p.record(outcome.Report)
	outcome.Message = p.forTeam(outcome.Message)

	switch {
	case outcome.Phase == attempt.Succeeded:
		p.run.Status.Output = outcome.Output
		p.become(v1.Succeeded, outcome.Reason, outcome.Message)
	case outcome.Phase == attempt.Failed:
		p.become(v1.Failed, outcome.Reason, outcome.Message)
	case p.halt():
	case outcome.Phase == attempt.Errored:
		p.retry(outcome.Message)
	case outcome.Phase == attempt.Preempted:
		p.resume(outcome.Message)
	case outcome.Phase == attempt.Incomplete:
		p.abandonStart(outcome.Message)
	case outcome.Phase == attempt.Undecided:
		p.wakeAt(p.now.Add(recheckInterval))
	case outcome.Phase == attempt.Training:
		p.become(v1.Running, v1.ReasonTraining, "Follow it with: kubectl logs -f -n "+p.run.Namespace+" job/"+p.run.Status.Job)
		p.readProgress(ctx, a)
	default:
		return p.start(ctx, a)
	}
	return nil
}

// start makes the attempt's Job, and says what its pods are waiting for.
func (p *pass) start(ctx context.Context, a attempt.Attempt) error {
	wanted := p.builder.Job(p.run)
	misfit, _ := queue.ExceedsPool(p.builder.Platform, &p.run.Spec)
	if misfit != "" || a.Job != nil && a.Job.Annotations[job.SpecAnnotation] != wanted.Annotations[job.SpecAnnotation] {
		p.restart(v1.ReasonPlatformChanged, "The stack changed before the pods started, so they are made again. No retry is used.", 0)
		return nil
	}
	// Slow, since only the clock is watched for: events about the Job and its pods wake the run.
	p.wakeAt(p.now.Add(time.Minute))
	if a.Job == nil {
		return p.refused(p.create(ctx, wanted))
	}
	events, err := p.eventsAbout(ctx, a)
	if err != nil {
		return err
	}
	reason, message := a.Obstacle(events)
	message = p.forTeam(message)
	switch overdue := a.Overdue(reason, message); {
	case overdue != nil && overdue.Phase == attempt.Errored:
		p.retry(overdue.Message)
	case overdue != nil:
		p.abandonStart(overdue.Message)
	case reason != "":
		p.become(v1.Pending, reason, message)
	default:
		p.starting(startingMessage)
	}
	return nil
}

// refused deals with the API server's answer to the attempt's objects, and returns the errors that are no refusal.
func (p *pass) refused(err error) error {
	var answer apierrors.APIStatus
	switch {
	case !errors.As(err, &answer) || apierrors.IsTooManyRequests(err):
		return err
	case invalid(answer.Status()):
		p.run.Status.Job = ""
		p.become(v1.Failed, v1.ReasonJobInvalid, fmt.Sprintf("Kubernetes can't run this spec. If it is too long, put long text on the volume, "+
			"and not in parameters or command. The API server says: %v", err))
		return nil
	case p.refusedSince.IsZero():
		p.refusedSince = p.now
	}
	cause := fmt.Sprintf("The API server refuses the run's objects: %v.", err)
	if p.now.Sub(p.refusedSince) >= attempt.StartPatience {
		p.abandonStart(cause)
	} else {
		p.become(v1.Pending, v1.ReasonJobRefused, cause+" They are tried again every minute.")
	}
	return nil
}

// invalid tells an object that no cluster would take from one that a policy denies, which is
// also answered with Invalid, but names no field and can be mended.
func invalid(answer metav1.Status) bool {
	return answer.Reason == metav1.StatusReasonRequestEntityTooLarge ||
		answer.Reason == metav1.StatusReasonInvalid && answer.Details != nil &&
			slices.ContainsFunc(answer.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// starting leaves the cause of a restart on show until there is something newer to say.
func (p *pass) starting(message string) {
	if reason := p.run.Status.Reason; reason != v1.ReasonPreempted && reason != v1.ReasonRetrying {
		p.become(v1.Pending, v1.ReasonStarting, message)
	}
}

// readProgress is best effort: a log that can't be read says nothing about the training.
func (p *pass) readProgress(ctx context.Context, a attempt.Attempt) {
	if !p.now.Before(p.nextLogRead) {
		// A trainer that has just started has nothing to say yet.
		if leader := a.Leader(); leader != nil && !p.nextLogRead.IsZero() {
			tail, err := p.readLog(ctx, leader.Namespace, leader.Name)
			if err != nil {
				log.FromContext(ctx).V(1).Info("log not read", "cause", err)
			}
			before := p.run.Status.Progress
			p.record(attempt.Progress(tail))
			if p.progressAt.IsZero() || p.run.Status.Progress != before {
				p.progressAt = p.now
			} else if err == nil {
				p.endIfStalled()
			}
		}
		due := p.now.Add(logInterval)
		p.nextLogRead = due.Add(p.logReads.ReserveN(due, 1).DelayFrom(due))
	}
	p.wakeAt(p.nextLogRead)
}
