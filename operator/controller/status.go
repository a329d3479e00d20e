package controller

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/attempt"
)

// The reasons that are no cause for concern. Any other is a Warning event.
var routine = []string{
	v1.ReasonWaitingForQuota, v1.ReasonWaitingForPool, v1.ReasonWaitingForNode, v1.ReasonStarting,
	v1.ReasonPlatformChanged, v1.ReasonTraining, v1.ReasonSuspended, v1.ReasonPaused, v1.ReasonCompleted,
}

// In characters of up to 4 bytes. With more than 32 KiB in a condition, the API server would refuse the whole status.
const longestMessage = 8000

func (p *pass) become(state v1.State, reason, message string) {
	status := &p.run.Status
	if status.State != state || status.Timestamp == nil {
		status.Timestamp = p.timestamp()
	}
	if state.Finished() {
		status.CompletionTime = p.timestamp()
	}
	if runes := []rune(message); len(runes) > longestMessage {
		message = string(runes[:longestMessage]) + "..."
	}
	status.State, status.Reason, status.Message = state, reason, message
}

// forTeam corrects advice to set one of the stack's secrets, which only the main namespace gets.
func (p *pass) forTeam(message string) string {
	const note = "%s. But the stack's %s does not reach a team's namespace: %s, or run this in namespace %s."
	stack, advice := p.builder.Platform, strings.TrimSuffix(message, ".")
	switch {
	case !stack.IsTeam(p.run.Namespace) || message == p.run.Status.Message: // The status has the note already.
		return message
	case strings.Contains(message, "registryAuth"):
		return fmt.Sprintf(note, advice, "registryAuth", "use an image that the nodes can pull with no login", stack.MainNamespace)
	case strings.Contains(message, "hfToken"):
		return fmt.Sprintf(note, advice, "hfToken", "copy the files to the team's volume and give their path", stack.MainNamespace)
	}
	return message
}

// record keeps the figures that a report has, and the earlier ones for those it lacks.
func (p *pass) record(report attempt.Report) {
	if report.TotalSteps > 0 {
		p.run.Status.Progress = fmt.Sprintf("%d/%d", report.Step, report.TotalSteps)
	}
	if report.Loss != nil {
		p.run.Status.Loss = strconv.FormatFloat(*report.Loss, 'g', 4, 64)
	}
}

// publish writes the status if it changed, and then tells the change as an event.
func (p *pass) publish(ctx context.Context, before *v1.Status) error {
	status := &p.run.Status
	if status.Timestamp == nil {
		return nil // A new run: the queue's verdict, moments away, is its first status.
	}
	status.ObservedGeneration = p.run.Generation
	for _, state := range []v1.State{v1.Running, v1.Succeeded, v1.Failed} {
		condition := metav1.Condition{
			Type: string(state), Status: metav1.ConditionFalse, Reason: status.Reason,
			ObservedGeneration: p.run.Generation, LastTransitionTime: *p.timestamp(),
		}
		if status.State == state {
			condition.Status, condition.Message = metav1.ConditionTrue, status.Message
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	version := p.run.ResourceVersion
	if err := p.client.Status().Update(ctx, p.run); err != nil {
		return err
	}
	if p.run.ResourceVersion != version {
		p.supersededVersion = version
	}

	switch {
	case status.Reason == v1.ReasonNamespaceNotManaged: // The operator may not write events there.
	case status.Attempts != before.Attempts:
		p.announce(v1.ReasonStarting, fmt.Sprintf("Attempt %d is Job %s.", status.Attempts, status.Job))
	case status.Reason != before.Reason || status.Job != before.Job:
		p.announce(status.Reason, status.Message)
	}
	return nil
}

func (p *pass) announce(reason, message string) {
	kind := corev1.EventTypeWarning
	if slices.Contains(routine, reason) {
		kind = corev1.EventTypeNormal
	}
	// The API server refuses an event of more than 1,024 bytes. The precision counts characters.
	for limit := 1000; len(message) > 1024; limit /= 2 {
		message = fmt.Sprintf("%.*s...", limit, message)
	}
	p.events.Eventf(p.run, nil, kind, reason, "Reconcile", "%s", message)
}

func (p *pass) timestamp() *metav1.Time { return new(metav1.NewTime(p.now).Rfc3339Copy()) }
