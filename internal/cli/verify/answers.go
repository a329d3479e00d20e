package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// keyVariable holds a key of the gateway's, or that of a model which has its own. The cluster holds only digests of the gateway's.
const keyVariable = "VERIFY_KEY"

// askModel asks a replica itself for the model and each adapter, which needs no key of the gateway's. It then tries the way through the gateway.
func (v verifier) askModel(ctx context.Context, model contract.ModelOverview, pod *corev1.Pod) (string, error) {
	fromRuns, err := v.adaptersOfRuns(ctx, model)
	if err != nil {
		return "", err
	}
	replica, err := v.open(pod, contract.ModelPort)
	if err != nil {
		return "", err
	}
	defer replica.close()
	if err := replica.infer(ctx, model.Name); statusOf(err) == http.StatusUnauthorized {
		return "", lasting{fmt.Errorf("the model has a key of its own; give it in %s", keyVariable)}
	} else if err != nil {
		return "", fmt.Errorf("the model does not answer: %w", err)
	}
	adapters := slices.Clone(model.Adapters)
	for _, name := range adapters {
		if err := replica.infer(ctx, name); err != nil {
			return "", v.whyNoAdapter(ctx, pod, name, name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fromRuns)) {
		// Only the launcher's own name for a team's adapter leads to it.
		err := errors.New("it has not been loaded")
		if ownName := kube.HoldingsOf(pod).Loaded[fromRuns[name]]; ownName != "" {
			err = replica.infer(ctx, ownName)
		}
		if err != nil {
			return "", v.whyNoAdapter(ctx, pod, name, fromRuns[name], err)
		}
		adapters = append(adapters, name)
	}
	result := model.Name + " answers"
	if len(adapters) > 0 {
		result += ", as do its adapters: " + strings.Join(adapters, ", ")
	}
	if !slices.Contains(v.stack.Deployments, contract.GatewayName) {
		return result, nil
	}
	switch err := v.askGateway(ctx, model.Name); {
	case statusOf(err) == http.StatusUnauthorized && v.key == "":
		return result + ". The gateway wants a key; give one in " + keyVariable + " to try the way through it too", nil
	case statusOf(err) == http.StatusUnauthorized:
		return "", lasting{fmt.Errorf("the gateway does not take the key in %s", keyVariable)}
	case err != nil:
		return "", fmt.Errorf("the model answers, but not through the gateway: %w", err)
	}
	return result, nil
}

func (v verifier) askGateway(ctx context.Context, model string) error {
	pods, err := v.podsOf(ctx, v.stack.Namespace, contract.GatewayName)
	if pods = readyOf(pods); len(pods) == 0 {
		return cmp.Or(err, errors.New("it has no ready pod"))
	}
	gateway, err := v.open(&pods[0], contract.GatewayPort)
	if err != nil {
		return err
	}
	defer gateway.close()
	return gateway.infer(ctx, model)
}

// adaptersOfRuns returns the IDs of the runs that hold names on the model, by NAME, or by TEAM/NAME for a team's.
func (v verifier) adaptersOfRuns(ctx context.Context, model contract.ModelOverview) (map[string]string, error) {
	list, err := v.CoreV1().ConfigMaps(v.stack.Namespace).Get(ctx, contract.AdaptersName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, adapter := range kube.AdaptersIn(list) {
		switch {
		case adapter.Deployment != model.Deployment || adapter.Name == "":
		case adapter.Namespace == v.stack.Namespace:
			ids[adapter.Name] = adapter.ID
		default:
			ids[adapter.Namespace+"/"+adapter.Name] = adapter.ID
		}
	}
	return ids, nil
}

// whyNoAdapter looks for the launcher's own word. Without it, the adapter may still be loading.
func (v verifier) whyNoAdapter(ctx context.Context, pod *corev1.Pod, name, id string, answer error) error {
	leftOut := regexp.MustCompile(`(?m)^adapter (?:` + regexp.QuoteMeta(name) + `|` + regexp.QuoteMeta(id) + `) is left out: (.*)$`)
	if said := leftOut.FindAllStringSubmatch(v.log(ctx, pod, corev1.PodLogOptions{LimitBytes: new(int64(16 << 20))}), -1); said != nil {
		return lasting{fmt.Errorf("adapter %s is not served: %s", name, said[len(said)-1][1])}
	}
	return fmt.Errorf("adapter %s does not answer: %w", name, answer)
}

// infer asks for one token. A model that embeds or ranks has no such route, and is asked for that instead.
func (s *server) infer(ctx context.Context, model string) error {
	var reply struct{ Choices, Data, Results []json.RawMessage }
	err := s.call(ctx, "/v1/completions", map[string]any{"model": model, "prompt": "Hello", "max_tokens": 1}, &reply)
	if slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusNotImplemented}, statusOf(err)) &&
		(s.call(ctx, "/v1/embeddings", map[string]any{"model": model, "input": "Hello"}, &reply) == nil ||
			s.call(ctx, "/v1/rerank", map[string]any{"model": model, "query": "Hello", "documents": []string{"Hello"}}, &reply) == nil) {
		err = nil
	}
	if err == nil && len(reply.Choices)+len(reply.Data)+len(reply.Results) == 0 {
		return errors.New("its answer is empty")
	}
	return err
}

func (v verifier) askAgent(ctx context.Context, pod *corev1.Pod) (string, error) {
	agent, err := v.open(pod, contract.AgentPort)
	if err != nil {
		return "", err
	}
	defer agent.close()
	var example json.RawMessage
	var reply struct{ Action json.RawMessage }
	if err = agent.call(ctx, "/example", nil, &example); err == nil {
		err = agent.call(ctx, "/act", example, &reply)
	}
	if err != nil || reply.Action == nil {
		return "", fmt.Errorf("the agent does not answer: %w", cmp.Or(err, errors.New("its reply has no action")))
	}
	return "the agent answers", nil
}
