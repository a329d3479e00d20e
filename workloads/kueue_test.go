package workloads

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/settings"
)

func TestKueueGoesBeforeItsKindsAndTheyBeforeTheOperator(t *testing.T) {
	graph := graphOf(t, "queue: kueue")
	kueue, kind := graph.Get("Deployment", "kueue"), graph.Get("CustomResourceDefinition", "kueue/workloads.kueue.x-k8s.io")
	assert.True(t, graph.DependsOn(kueue, kind))
	assert.True(t, graph.DependsOn(kind, graph.Get("ClusterRoleBinding", "kueue/modeltuning-kueue-cleanup")))
	assert.True(t, graph.DependsOn(kind, graph.Get("Deployment", "operator")))
	assert.False(t, graph.DependsOn(graph.Get("Deployment", "llm"), kueue))
}

func TestTheSandboxBuildsTheKueueThatTheStackPins(t *testing.T) {
	source, err := os.ReadFile("../sandbox/toolchain/compiled.go")
	require.NoError(t, err)
	version := settings.DefaultKueueImage[len("registry.k8s.io/kueue/kueue:v"):]
	assert.Contains(t, string(source), `Name: "kueue", Version: "`+version+`"`)
}
