//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
)

// The sandbox's provider is built with one file swapped, and manifests are what goes through it.
func TestManifestsGetTheTypesThatTheReleasedProviderGives(t *testing.T) {
	t.Parallel()
	sandbox := harness.New(t)
	sandbox.Env = append(sandbox.Env, "KUBECONFIG="+sandbox.PlainCluster(0, nil).Kubeconfig)
	run := func(program string, args ...string) string {
		output, err := sandbox.Run(program, args...)
		require.NoError(t, err, output)
		return output
	}
	// Outside the sandbox's module, it builds in the root's.
	run("mv", "sandbox/e2e/testdata/manifests", ".")
	run("pulumi", "-C", "manifests", "stack", "init", "dev")
	run("pulumi", "-C", "manifests", "up", "--yes", "--skip-preview")

	state := run("pulumi", "-C", "manifests", "stack", "export")
	assert.Contains(t, state, `"type": "kubernetes:core/v1:ConfigMap"`)
	assert.Contains(t, state, `"type": "kubernetes:rbac.authorization.k8s.io/v1:Role"`)
	assert.Equal(t, "value", run("kubectl", "get", "configmap", "notes", "-o", "jsonpath={.data.key}"))
}
