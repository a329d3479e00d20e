//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/sandbox/harness"
)

// The sandbox's provider is built with one file swapped, and manifests are what goes through it.
func TestManifestsGetTheTypesThatTheReleasedProviderGives(t *testing.T) {
	t.Parallel()
	sandbox := harness.New(t)
	sandbox.Env = append(sandbox.Env, "KUBECONFIG="+sandbox.PlainCluster(0, nil).Kubeconfig)
	// Outside the sandbox's module, it builds in the root's.
	sandbox.Must("mv", "sandbox/e2e/testdata/manifests", ".")
	sandbox.Must("pulumi", "-C", "manifests", "stack", "init", "dev")
	sandbox.Must("pulumi", "-C", "manifests", "up", "--yes", "--skip-preview")

	state := sandbox.Must("pulumi", "-C", "manifests", "stack", "export")
	assert.Contains(t, state, `"type": "kubernetes:core/v1:ConfigMap"`)
	assert.Contains(t, state, `"type": "kubernetes:rbac.authorization.k8s.io/v1:Role"`)
	assert.Equal(t, "value", sandbox.Must("kubectl", "get", "configmap", "notes", "-o", "jsonpath={.data.key}"))
}
