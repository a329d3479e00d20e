package tour

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
)

// The sample's dataset has tickets like this one, but not this one.
const ticket = "Route this ticket: I was charged twice."

// tuned asks the base model and the sample run's adapter the same, through the gateway.
func (t *tour) tuned(ctx context.Context) (finding, error) {
	run, err := t.sampleRun(ctx)
	served := meta.FindStatusCondition(run.Status.Conditions, "Served")
	switch {
	case err != nil:
		return finding{}, err
	case run.Spec.ServeAs == "" || !t.local.Real() || run.waitsForConfig():
		return finding{result: nothingToShow}, nil
	case served == nil || served.Reason == "NotSucceeded":
		return finding{stage: "waiting for the run"}, nil
	case served.Reason == "Loading":
		return finding{stage: "loading the adapter"}, nil
	case served.Status != "True":
		return finding{result: "is not served: " + served.Message}, nil
	}
	s, closeForward, err := t.forward(ctx, "gateway")
	if err != nil {
		return finding{stage: "waiting for the gateway"}, nil
	}
	defer closeForward()
	result, err := compare(s, run.Spec.ServeAs)
	if refused, ok := errors.AsType[refusal](err); ok {
		return finding{result: "is served, and the gateway answered " + refused.Error()}, nil
	} else if err != nil {
		return finding{stage: "waiting for the gateway"}, nil
	}
	return finding{result: result}, nil
}

func compare(s server, adapter string) (string, error) {
	card, _, err := s.call(http.MethodGet, "/v1/models/"+adapter, nil)
	if err != nil {
		return "", err
	}
	before, _, baseErr := s.chat(card.Text("parent"), ticket)
	after, _, err := s.chat(adapter, ticket)
	return fmt.Sprintf("served by the gateway as %s: %q%sbase  → %q%stuned → %q", adapter, ticket, indent, before, indent, after), errors.Join(baseErr, err)
}
