package controller

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/operator/api/v1"
)

// Every way to end an attempt and start another is in this file, with its bound.
const (
	// Restarts in a row that use no retry and reach no new step.
	mostFruitlessRestarts = 10
	// A run's own trainer need not report its steps, and may be getting on unseen.
	mostUnreportedRestarts = 100
	// How long the built-in trainer may go without a step. The first comes after the model's download.
	stallPatience = 2 * time.Hour
)

// retry follows an error of the run's own.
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

// endIfStalled spares a run's own trainer, whose steps may be rare or unreported, and a run on CPU, whose steps may be that slow.
func (p *pass) endIfStalled() {
	if !p.run.Spec.OwnTrainer() && p.run.Spec.GPUs > 0 && p.now.Sub(p.progressAt) >= stallPatience {
		p.retry(fmt.Sprintf("The trainer took no step in %.0f hours, and was stopped.", stallPatience.Hours()))
	}
}

// resume follows a preemption.
func (p *pass) resume(cause string) {
	if !p.failIfFruitless(cause) {
		// The wait grows in case each attempt is turned away at once.
		p.restart(v1.ReasonPreempted, cause+" The run goes on from its last checkpoint, and no retry is used.",
			time.Duration(min(p.run.Status.Attempts, 60))*time.Second)
	}
}

// abandonStart takes the run out of the queue for a while. At its age it would otherwise
// take the same nodes straight back, and neither the autoscaler nor a younger run would get them.
func (p *pass) abandonStart(cause string) {
	if p.failIfFruitless(cause) {
		return
	}
	status := &p.run.Status
	wait := 15 * time.Minute << min(max(status.RestartsWithoutProgress-1, 0), 4)
	status.Job, status.NextAttemptTime = "", new(metav1.NewTime(p.now.Add(wait)).Rfc3339Copy())
	p.become(v1.Queued, v1.ReasonStartTimedOut, fmt.Sprintf("%s The run has given up its GPUs and queues again at %s; "+
		"suspend and resume it to try sooner. No retry is used.", cause, status.NextAttemptTime.UTC().Format(time.RFC3339)))
}

// setAside reports whether the wait that abandonStart began still lasts.
func (p *pass) setAside() bool {
	status := &p.run.Status
	if status.NextAttemptTime != nil && p.now.Before(status.NextAttemptTime.Time) {
		p.wakeAt(status.NextAttemptTime.Time)
		return true
	}
	status.NextAttemptTime = nil
	return false
}

// failIfFruitless counts a restart that uses no retry, and reports whether it was one too many.
func (p *pass) failIfFruitless(cause string) bool {
	status := &p.run.Status
	done, _, _ := strings.Cut(status.Progress, "/")
	if step, _ := strconv.ParseInt(done, 10, 64); step > status.FurthestStep {
		status.FurthestStep, status.RestartsWithoutProgress = step, 0
		return false
	}
	status.RestartsWithoutProgress++
	most := int32(mostFruitlessRestarts)
	if p.run.Spec.OwnTrainer() && status.Progress == "" {
		most = mostUnreportedRestarts
	}
	if status.RestartsWithoutProgress < most {
		return false
	}
	p.become(v1.Failed, v1.ReasonNoProgress, fmt.Sprintf("%d attempts in a row got no further than step %d. "+
		"Mend the cause, or use a lower checkpointSeconds or a pool that is not Spot. The last: %s", most, status.FurthestStep, cause))
	return true
}

// restart ends the attempt. The next pass deletes its Job, and the run queues again at its age.
func (p *pass) restart(reason, message string, wait time.Duration) {
	p.run.Status.Job, p.nextAttempt = "", p.now.Add(wait)
	p.become(v1.Pending, reason, message)
}
