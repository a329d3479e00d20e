package workloads

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

const (
	twoModels = "maxNodes: 3\nmodels: {chat: {model: org/name, minReplicas: 0}}\nteams: {a: {}}\n"
	withKey   = "gateway: {apiKeys: {app: sk-marker}}\n"
)

func TestAChangeOfAdaptersOrScalingRestartsNothing(t *testing.T) {
	before, after := graphOf(t, twoModels+"llm: {maxReplicas: 2}"), graphOf(t, twoModels+"llm: {maxReplicas: 3, idleSeconds: 60, adapters: {a: runs/a/model}}")
	for _, deployment := range before.All("Deployment") {
		assert.Equal(t, deployment.JSON("spec"), after.Get("Deployment", deployment.Name).JSON("spec"))
	}
	assert.Equal(t, before.Get("ConfigMap", "llm-program").InTheClear(), after.Get("ConfigMap", "llm-program").InTheClear())
	assert.Contains(t, after.Get("Deployment", "llm").JSON("metadata.annotations"), "/models/runs/a/model")
}

func TestAnUpdateLeavesTheReplicasToTheScalerUnlessItPauses(t *testing.T) {
	graph := graphOf(t, twoModels)
	assert.Equal(t, []string{"spec.replicas"}, graph.Get("Deployment", "model-chat").IgnoreChanges)
	assert.Empty(t, graph.Get("Deployment", "llm").IgnoreChanges)
	paused := graphOf(t, twoModels+"paused: true").Get("Deployment", "model-chat")
	assert.Empty(t, paused.IgnoreChanges)
	assert.Contains(t, paused.Input(`metadata.annotations["`+contract.ModelAnnotation+`"]`), `"paused":true,"minReplicas":0,"maxReplicas":0`)
}

func TestTheServiceLLMLeadsToTheGatewayWhenItMust(t *testing.T) {
	for config, app := range map[string]string{"": "llm", twoModels: "llm", withKey: "gateway", "llm: {minReplicas: 0}": "gateway"} {
		assert.Equal(t, app, graphOf(t, config).Get("Service", "llm").Input(`spec.selector["`+contract.AppLabel+`"]`), config)
	}
}

func TestTheClusterNeverHasAKey(t *testing.T) {
	graph := graphOf(t, withKey, "gateway")
	assert.Equal(t, "[secret]", graph.Get("Secret", contract.CallersName).Input("stringData"))
	assert.NotContains(t, objects.ToJSON(graph.Get("Secret", contract.CallersName).Revealed("stringData")), "sk-marker")
	for _, resource := range graph.Resources {
		assert.NotContains(t, resource.InTheClear(), "sk-marker")
	}
}

func TestAChangeOfKeysRestartsNothingAndARetiredTeamOpensNothing(t *testing.T) {
	before := graphOf(t, "teams: {a: {}}")
	for _, config := range []string{
		"teams: {a: {apiKeys: {app: one}, tokensPerMinute: 9}}", "teams: {a: {}}\ngateway: {apiKeys: {b: two}, requestsPerMinute: {b: 9}}",
	} {
		after := graphOf(t, config)
		for _, deployment := range before.All("Deployment") {
			assert.Equal(t, deployment.JSON("spec"), after.Get("Deployment", deployment.Name).JSON("spec"))
		}
		assert.Equal(t, "gateway", after.Get("Service", "llm").Input(`spec.selector["`+contract.AppLabel+`"]`))
	}
	retired := graphOf(t, "teams: {a: {apiKeys: {app: one}, retired: true}}").Get("Secret", contract.CallersName)
	assert.Equal(t, map[string]any{contract.CallersKey: `{"mainNamespace":"llm","keysRequired":true,"namespaces":{"llm":{}}}`}, retired.Revealed("stringData"))
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct{ Key, Operator string }
}

func (s *selector) matches(t *testing.T, labels map[string]string) bool {
	for key, value := range s.MatchLabels {
		if labels[key] != value {
			return false
		}
	}
	for _, expression := range s.MatchExpressions {
		require.Equal(t, "DoesNotExist", expression.Operator)
		if labels[expression.Key] != "" {
			return false
		}
	}
	return true
}

type podAt struct {
	namespace string
	labels    map[string]string
}

// reaches applies Kubernetes' rules for network policies, which the sandbox does not enforce.
func reaches(t *testing.T, graph *stacktest.Graph, from, to podAt, port int) bool {
	labels := map[string]string{
		objects.NamespaceNameLabel: from.namespace,
		objects.TenantLabel:        map[string]string{"llm": "true", "a": "true"}[from.namespace],
	}
	isolated := false
	for _, policy := range graph.All("NetworkPolicy") {
		var spec struct {
			PodSelector selector
			Ingress     []struct {
				From  []struct{ NamespaceSelector, PodSelector *selector }
				Ports []struct{ Port int }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(policy.JSON("spec")), &spec))
		if policy.Input("metadata.namespace") != to.namespace || !spec.PodSelector.matches(t, to.labels) {
			continue
		}
		isolated = true
		for _, rule := range spec.Ingress {
			for _, peer := range rule.From {
				inNamespace := peer.NamespaceSelector == nil && peer.PodSelector != nil && from.namespace == to.namespace ||
					peer.NamespaceSelector != nil && peer.NamespaceSelector.matches(t, labels)
				if inNamespace && (peer.PodSelector == nil || peer.PodSelector.matches(t, from.labels)) && (rule.Ports == nil || rule.Ports[0].Port == port) {
					return true
				}
			}
		}
	}
	return !isolated
}

func TestWhoReachesTheModels(t *testing.T) {
	for config, direct := range map[string][]string{
		twoModels: {"collector", "gateway", "neighbour", "team"}, twoModels + withKey: {"collector", "gateway"},
		strings.Replace(twoModels, "a: {}", "a: {apiKeys: {app: sk-marker}}", 1): {"collector", "gateway"},
	} {
		graph := graphOf(t, config)
		podOf := func(deployment string) podAt {
			pod := podAt{namespace: "llm"}
			require.NoError(t, json.Unmarshal([]byte(graph.Get("Deployment", deployment).JSON("spec.template.metadata.labels")), &pod.labels))
			return pod
		}
		gateway, llm := podOf("gateway"), podOf("llm")
		// A team may give its pods any labels.
		team := podAt{"a", gateway.labels}
		callers := map[string]podAt{"gateway": gateway, "neighbour": podOf("rl"), "team": team, "collector": {namespace: "gmp-system"}, "stranger": {namespace: "other"}}
		for _, name := range slices.Sorted(maps.Keys(callers)) {
			assert.Equal(t, slices.Contains(direct, name), reaches(t, graph, callers[name], llm, contract.ModelPort), name)
			assert.Equal(t, name != "stranger", reaches(t, graph, callers[name], gateway, contract.GatewayPort), name)
			if name == "team" || name == "stranger" {
				assert.False(t, reaches(t, graph, callers[name], gateway, contract.GatewayMetricsPort), "the metrics name every team's adapters")
			}
		}
		callers["operator"], callers["replica"] = podAt{contract.OperatorNamespace, podOf("operator").labels}, llm
		for name, caller := range callers {
			assert.Equal(t, name == "operator" || name == "replica", reaches(t, graph, caller, podOf("model-chat"), contract.LauncherPort), name)
		}
		assert.False(t, reaches(t, graph, team, podOf("model-chat"), contract.ModelPort))
		assert.True(t, reaches(t, graph, llm, team, contract.ExportPort))
		assert.False(t, reaches(t, graph, llm, team, 8888))
		assert.False(t, reaches(t, graph, gateway, team, contract.ExportPort))
		assert.False(t, reaches(t, graph, podAt{"b", llm.labels}, team, contract.ExportPort))
	}
}

func TestWeightsAreKeptOnASharedVolume(t *testing.T) {
	for config, kept := range map[string]bool{"": true, stacktest.Existing(""): false, "llm: {image: own}": false, "llm: {env: {HF_HOME: /models/mine}}": false} {
		variables := graphOf(t, config).Get("Deployment", "llm").Input(container + "env").([]any)
		assert.Equal(t, kept, slices.ContainsFunc(variables, func(v any) bool { return v.(map[string]any)["value"] == "/models/cache/huggingface" }), config)
	}
}

func TestTheDefaultImageBehavesTheSameUnderAnotherName(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	usual := graphOf(t, "").Get("Deployment", "llm").JSON("spec")
	for _, image := range []string{
		"us-docker.pkg.dev/company/hub/vllm/vllm-openai:v0.30.0", "registry.example.com:5000/vllm-openai:0.30.0", "example.com/ml/vllm:v0.30.0-cu129",
		settings.DefaultLLMImage + digest, "vllm/vllm-openai" + digest,
	} {
		spec := graphOf(t, "llm: {image: '"+image+"'}").Get("Deployment", "llm").JSON("spec")
		assert.Equal(t, usual, strings.Replace(spec, image, settings.DefaultLLMImage, 1), image)
	}
}
