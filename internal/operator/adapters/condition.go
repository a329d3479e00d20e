package adapters

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

// progress is an adapter's state over all replicas of its model.
type progress struct {
	answers bool
	refusal string
}

func (r *reconciler) progressOf(c claim, v view) (p progress) {
	if c.model == nil {
		return p
	}
	for _, replica := range v.replicas[c.model.Deployment.Name] {
		p.answers = p.answers || replica.Has(c.id()) && replica.CanAnswer()
		p.refusal = cmp.Or(p.refusal, r.launchers.replyOf(replica)[c.id()].Message)
	}
	return p
}

func servedNow(run *v1.ModelTuning) bool {
	served := meta.FindStatusCondition(run.Status.Conditions, v1.Served)
	return served != nil && served.Status == metav1.ConditionTrue && served.ObservedGeneration == run.Generation
}

func (c claim) condition(p progress, from source) metav1.Condition {
	condition := func(status metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
		return metav1.Condition{Type: v1.Served, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...), ObservedGeneration: c.run.Generation}
	}
	if !c.holdsName() {
		if c.model != nil && p.refusal != "" {
			return condition(metav1.ConditionFalse, c.reason, "%s Its model can't load it, though: %.500s", c.message, p.refusal)
		}
		if c.model != nil && (p.answers || c.model.Replicas() == 0 && c.model.Scales()) {
			return condition(metav1.ConditionFalse, c.reason, "%s This run answers as %s.", c.message, c.lastingID())
		}
		return condition(metav1.ConditionFalse, c.reason, "%s", c.message)
	}
	name, model := c.run.Spec.ServeAs+" and as "+c.lastingID(), c.model.Names[0]
	last := meta.FindStatusCondition(c.run.Status.Conditions, v1.Served)
	switch {
	case c.model.Paused || c.model.Replicas() == 0 && !c.model.Scales():
		return condition(metav1.ConditionFalse, v1.ReasonModelOff, "The stack is paused, or the model %s has no replicas.", model)
	case p.answers:
		return condition(metav1.ConditionTrue, v1.ReasonServing, "The gateway serves it as %s, on the model %s.", name, model)
	case p.refusal != "":
		return condition(metav1.ConditionFalse, v1.ReasonAdapterRefused, "The model %s can't load it: %.500s", model, p.refusal)
	case c.model.Replicas() > 0:
		return condition(metav1.ConditionFalse, v1.ReasonLoading, "%s", cmp.Or(from.obstacle, "Waiting for the model "+model+" to load it."))
	case last != nil && last.Reason == v1.ReasonAdapterRefused && last.ObservedGeneration == c.run.Generation:
		// Keep the refusal while the model has no replicas, because no pod has tried the adapter again.
		return *last
	}
	return condition(metav1.ConditionTrue, v1.ReasonAsleep, "The gateway serves it as %s. The model %s is asleep, and a request wakes it.", name, model)
}

// sharingNote points out a shareWith that does not do what its author meant.
func sharingNote(p *contract.Platform, run *v1.ModelTuning) string {
	unknown := slices.DeleteFunc(slices.Clone(run.Spec.ShareWith), func(team string) bool {
		_, exists := p.Namespaces[team]
		return exists || team == contract.Everyone
	})
	switch {
	case len(run.Spec.ShareWith) > 0 && !p.IsTeam(run.Namespace):
		return " Its shareWith has no effect, since every caller may call the main namespace's adapters."
	case len(unknown) > 0:
		return " Its shareWith names a team that the stack does not have: " + strings.Join(unknown, ", ") + "."
	}
	return ""
}
