package verify

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/contract"
)

func awaitFor(t *testing.T, limit time.Duration, looks ...func(context.Context) (string, error)) error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var checks []check
	for i, look := range looks {
		checks = append(checks, check{string(rune('a' + i)), look})
	}
	return await(ctx, io.Discard, pace{time.Millisecond, 20 * time.Millisecond}, checks)
}

// saying gives these errors in turn, and then the last one for ever.
func saying(errs ...error) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		err := errs[0]
		errs = errs[min(1, len(errs)-1):]
		return "", err
	}
}

func TestAwait(t *testing.T) {
	starting, refused := errors.New("starting"), lasting{errors.New("refused")}
	assert.NoError(t, awaitFor(t, time.Minute, saying(starting, refused, starting, nil)))
	assert.ErrorContains(t, awaitFor(t, time.Hour, saying(starting), saying(refused)), "waiting will not mend it:\n  a: starting\n  b: refused")
	assert.ErrorContains(t, awaitFor(t, time.Second, saying(nil, starting), saying(starting, nil)), "time is up:\n  a: starting", "one that breaks later")

	first := true
	assert.ErrorContains(t, awaitFor(t, time.Second, func(ctx context.Context) (string, error) {
		if first {
			first = false
			return "", starting
		}
		<-ctx.Done()
		return "", ctx.Err()
	}), "a: starting", "the deadline is not the cause")
}

const (
	ready     = `"status": {"podIP": "10.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}`
	noNode    = `{"metadata": {"name": "new", "namespace": "llm"}, "status": {"conditions": [{"type": "PodScheduled", "message": "Insufficient nvidia.com/gpu."}]}}`
	readyPod  = `{"metadata": {"name": "up"}, "spec": {"nodeName": "n", "containers": [{}]}, ` + ready + `}`
	crashing  = `{"metadata": {"name": "new", "namespace": "llm"}, "spec": {"nodeName": "n", "containers": [{}]}, "status": {"containerStatuses": [{"restartCount": 2, "lastState": {"terminated": {"exitCode": 1}}}]}}`
	completed = `{"choices": [{}]}`
)

// One server is both the API server and the model. It gives each path's reply, and 404 for any other.
func TestWhatAModelsCheckSays(t *testing.T) {
	for name, given := range map[string]struct {
		want, status, pods string
		replies            map[string]string
	}{
		"a model that answers": {"^chat answers$", `"replicas": 1, "updatedReplicas": 1`, readyPod, map[string]string{"/v1/completions": completed}},
		"an embedding model":   {"^chat answers$", `"replicas": 1, "updatedReplicas": 1`, readyPod, map[string]string{"/v1/embeddings": `{"data": [{}]}`}},
		"a reranker":           {"^chat answers$", `"replicas": 1, "updatedReplicas": 1`, readyPod, map[string]string{"/v1/rerank": `{"results": [{}]}`}},
		"a standby":            {"^chat answers$", `"replicas": 1, "updatedReplicas": 1`, noNode + "," + readyPod, map[string]string{"/v1/completions": completed}},
		"an error":             {"does not answer: 404", `"replicas": 1, "updatedReplicas": 1`, readyPod, nil},
		"no tokens":            {"its answer is empty", `"replicas": 1, "updatedReplicas": 1`, readyPod, map[string]string{"/v1/completions": `{}`}},
		"an old replica alone": {"Insufficient.*out of stock", `"replicas": 2, "updatedReplicas": 1`, noNode + "," + readyPod, map[string]string{"/v1/completions": completed}},
		"a crash":              {"code 1.*out of memory", `"replicas": 1, "updatedReplicas": 1`, crashing, nil},
	} {
		replies := map[string]string{
			"/apis/apps/v1/namespaces/llm/deployments/llm": `{"spec": {"replicas": 1}, "status": {` + given.status + `}}`,
			"/api/v1/namespaces/llm/pods":                  `{"items": [` + given.pods + `]}`,
			"/api/v1/namespaces/llm/pods/new/log":          "out of memory",
			"/api/v1/namespaces/llm/events":                `{"items": [{"reason": "FailedScaleUp", "message": "out of stock"}]}`,
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if reply := replies[r.URL.Path] + given.replies[r.URL.Path]; reply != "" {
				_, _ = io.WriteString(w, reply)
			} else {
				w.WriteHeader(http.StatusNotFound)
			}
		}))
		v := verifier{
			Cluster: &cluster.Cluster{Interface: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}, stack: &cluster.Stack{Namespace: "llm"},
			forward: func(*corev1.Pod, int) (string, func(), error) { return server.URL, func() {}, nil },
		}
		v.stack.Deployments, v.stack.Models = []string{"llm"}, []contract.ModelOverview{{Name: "chat", Deployment: "llm"}}
		result, err := v.checks()[0].look(t.Context())
		if err != nil {
			result = err.Error()
		}
		assert.Regexp(t, given.want, result, name)
		server.Close()
	}
}
