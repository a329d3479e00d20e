package stack

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
)

func TestGatewayOutputsFollowItsExposure(t *testing.T) {
	for keys, want := range map[string][2]string{
		"":                 {"http://gateway.llm.svc.cluster.local", stacktest.ClusterIP},
		"expose: internal": {"http://" + stacktest.LoadBalancer, stacktest.LoadBalancer},
		"expose: public, domain: llm.example.com, apiKeys: {a: 0123456789abcdef}": {"https://llm.example.com", stacktest.LoadBalancer},
	} {
		graph, outputs := mustRun(t, prebuilt+"models: {chat: {model: org/name, minReplicas: 0}}\ngateway: {enabled: true, "+keys+"}", false)
		assert.Equal(t, [2]any{want[0], want[1]}, [2]any{outputs["gateway_endpoint"].Value, outputs["gateway_ip"].Value})
		assert.Subset(t, outputs["served_models"].Value.(map[string]any)["chat"], map[string]any{"model": "org/name", "minReplicas": 0, "maxReplicas": 1})
		for _, public := range graph.All("Gateway") {
			assert.True(t, graph.DependsOn(public, graph.Get("Deployment", "gateway")), "an old pod without keys would face the internet")
			assert.Equal(t, "CHANNEL_STANDARD", graph.Get("Cluster", "gpu-dev").Input("gatewayApiConfig.channel"))
		}
	}
}

func TestAPreviewAsksTheHubAndRefusesWhatCantFit(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"safetensors": {"parameters": {"BF16": 70553706496}}}`)
	}))
	defer hub.Close()
	t.Setenv("HF_ENDPOINT", hub.URL)
	graph, _, err := run(t, "llm: {model: org/large}", true)
	assert.ErrorContains(t, err, `llm.model: "org/large" needs at least`)
	assert.Empty(t, graph.Resources)
}

func TestABucketPathMustBeInThisStacksBucket(t *testing.T) {
	mustRun(t, prebuilt+`llm: {model: "gs://models-main`+stacktest.Suffix+`/mine"}`, false)
	_, _, err := run(t, prebuilt+`llm: {model: "gs://models-main-0000000/mine"}`, false)
	assert.ErrorContains(t, err, "not in this stack's bucket, models-main"+stacktest.Suffix)
}
