package controller

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
		// The wait grows in case each attempt is turned away at once.
		p.restart(outcome.Reason, outcome.Message+" The run goes on from its last checkpoint, and no retry is used.",
			time.Duration(min(p.run.Status.Attempts, 60))*time.Second)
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

func (p *pass) retry(cause string) {
	status := &p.run.Status
	if status.RetriesUsed >= p.run.Spec.Retries {
		p.become(v1.Failed, v1.ReasonRetriesExhausted, fmt.Sprintf("No retry is left (retries: %d); see kubectl logs -n %s job/%s. %s",
			p.run.Spec.Retries, p.run.Namespace, status.Job, cause))
		return
	}
	status.RetriesUsed++
	p.restart(v1.ReasonRetrying, fmt.Sprintf("Retry %d of %d. %s", status.RetriesUsed, p.run.Spec.Retries, cause),
		5*time.Second<<min(status.RetriesUsed-1, 6))
}

// restart ends the attempt. The next pass deletes its Job, and the run queues again at its age.
func (p *pass) restart(reason, message string, wait time.Duration) {
	p.run.Status.Job, p.nextAttempt = "", p.now.Add(wait)
	p.become(v1.Pending, reason, message)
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
		err := p.create(ctx, wanted)
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			p.become(v1.Pending, v1.ReasonJobRefused, fmt.Sprintf("The API server refuses the run's objects: %v. They are tried again every minute.", err))
			return nil
		}
		return err
	}
	events, err := p.eventsAbout(ctx, a)
	if err != nil {
		return err
	}
	if reason, message := a.Obstacle(events); reason != "" {
		p.become(v1.Pending, reason, message)
	} else {
		p.starting(startingMessage)
	}
	return nil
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
			p.record(attempt.Progress(tail))
		}
		due := p.now.Add(logInterval)
		p.nextLogRead = due.Add(p.logReads.ReserveN(due, 1).DelayFrom(due))
	}
	p.wakeAt(p.nextLogRead)
}
