//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/harness"
)

func TestExistingCluster(t *testing.T) {
	t.Parallel()
	sandbox := harness.New(t)
	plane := sandbox.PlainCluster(2, map[string]string{"nvidia.com/gpu.present": "true"})
	s := &stack{Stack: sandbox.StackFrom("dev", "examples/civo.yaml"), t: t, sandbox: sandbox}
	admin := func(args ...string) string {
		output, err := sandbox.Run("kubectl", append([]string{"--kubeconfig", plane.Kubeconfig}, args...)...)
		require.NoError(s.t, err, output)
		return output
	}
	runtimeClass := t.TempDir() + "/runtimeclass.yaml"
	require.NoError(t, os.WriteFile(runtimeClass, []byte(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}`), 0o600))
	admin("create", "-f", runtimeClass)
	admin("create", "priorityclass", "everyone", "--value=100", "--global-default")
	admin("create", "priorityclass", "urgent", "--value=200")
	admin("create", "namespace", "theirs")
	admin("create", "deployment", "theirs", "-n", "theirs", "--image=example.com/theirs:1")
	theirs := func() string {
		return admin("get", "namespace/theirs", "deployment/theirs", "runtimeclass/nvidia", "-n", "theirs", "-o", "jsonpath={.items[*].metadata.uid} {.items[*].metadata.generation} {.items[*].metadata.labels}")
	}
	before := theirs()
	claim := func() string { return admin("get", "pvc", "models", "-n", "llm", "-o", "jsonpath={.metadata.uid}") }

	s.step("a missing kubeconfig is an error, and never kubectl's current cluster", func(t *testing.T) {
		sandbox.Env = append(sandbox.Env, "KUBECONFIG="+plane.Kubeconfig)
		s.Set("existingCluster.kubeconfig", "missing.yaml")
		assert.Contains(t, s.refused("up", "--yes", "--skip-preview"), `there is no file "missing.yaml"`)
	})

	s.step("up runs the same workloads, with nothing of Google and no key in the clear", func(t *testing.T) {
		output := s.up("existingCluster.kubeconfig", plane.Kubeconfig, "teams.research.gpuQuota", "1")
		s.awaitOnNodes(llmPods, `nvidia\.com/gpu\.present`, "true")
		s.settled()
		assert.Empty(t, s.cloudIDs())
		assert.NotRegexp(t, `google|gke`, s.kubectl("get", "namespaces,deployments,pods,services,pvc,networkpolicies,serviceaccounts", "-A", "-o", "yaml"))
		assert.Equal(t, []string{"ClusterIP"}, s.get("service rl", ".spec.type"))

		kubeconfig, err := os.ReadFile(plane.Kubeconfig)
		require.NoError(t, err)
		key := regexp.MustCompile(`client-key-data"?: "?\S{60}(\S{40})`).FindSubmatch(kubeconfig)
		require.NotNil(t, key)
		s.assertNowhereInTheClear(output, string(key[1]))
	})

	s.step("a team's pod may have the cluster's default class, and none above it", func(t *testing.T) {
		s.mustCreate(podWith(""), "-n", "research", "--dry-run=server")
		output, _ := s.create(podWith("priorityClassName: urgent"), "-n", "research")
		assert.Contains(t, output, "outranks the work of other teams")
	})

	const teamRun, teamPods = "mt long -n research", livePods + " -n research"

	s.step("turning tuning off stops a run, and allowed ranges make the RL Service a load balancer", func(t *testing.T) {
		require.NoError(t, plane.AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		s.mustCreate(tuningRun("long", ""), "-n", "research")
		s.awaitField(teamRun, ".status.state", "Running")
		s.awaitField("configmap usage -n modeltuning-system", ".metadata.name", "usage")
		s.up("tuning.enabled", "false", "rl.allowedCidrs", "203.0.113.0/24, 198.51.100.7")
		assert.Equal(t, []string{"Suspended"}, s.get(teamRun, ".status.state"))
		s.awaitField(teamPods, ".metadata.name")
		s.kubectl("get", "configmap", "usage", "-n", "modeltuning-system") // The record of usage stays.
		assert.Equal(t, []string{s.Outputs()["rl_service_ip"].(string)}, s.get("service rl", ".status.loadBalancer.ingress[0].ip"))
	})

	s.step("undoing both brings back the run and the ClusterIP", func(t *testing.T) {
		s.pulumi("config", "rm", "rl")
		s.up("tuning.enabled", "true")
		s.awaitField(teamRun, ".status.state", "Running")
		assert.Equal(t, []string{"ClusterIP"}, s.get("service rl", ".spec.type"))
	})

	s.step("protection refuses a destroy, and a move to Google Cloud", func(t *testing.T) {
		assert.Contains(t, s.refused("destroy", "--yes", "--skip-preview"), "protect")
		file, err := os.ReadFile(sandbox.StackFile("dev"))
		require.NoError(t, err)
		s.pulumi("config", "rm", "existingCluster")
		s.Set("gcp:project", harness.ProjectID, "gcp:zone", "us-central1-a")
		assert.Contains(t, s.refused("up", "--yes"), "protect")
		assert.Empty(t, s.cloudIDs())
		require.NoError(t, os.WriteFile(sandbox.StackFile("dev"), file, 0o600))
		s.pulumi("preview", "--expect-no-changes")
	})

	s.step("removing a team stops its run, though its namespace stays", func(t *testing.T) {
		s.up("deletionProtection", "false")
		assert.Equal(t, []string{"Running"}, s.get(teamPods, ".status.phase"))
		s.pulumi("config", "rm", "teams")
		s.up()
		s.awaitField(teamPods, ".metadata.name")
		assert.Equal(t, []string{"NamespaceNotManaged"}, s.get(teamRun, ".status.reason"))
	})

	s.step("destroy keeps the claim and others' objects, and a new up takes the claim back", func(t *testing.T) {
		uid := claim()
		s.pulumi("destroy", "--yes")
		assert.Equal(t, before, theirs())
		assert.Empty(t, admin("get", "deployments,services,resourcequotas,networkpolicies,validatingadmissionpolicies", "-n", "llm", "-o", "name"))
		assert.NotContains(t, admin("get", "crds,namespaces,clusterroles", "-o", "name"), "modeltuning")
		assert.NotContains(t, admin("get", "priorityclasses", "-o", "name"), "gpu-platform")

		s.up()
		s.settled()
		assert.Equal(t, uid, claim())
	})

	s.step("a new address for the same cluster replaces nothing", func(t *testing.T) {
		kubeconfig, err := os.ReadFile(plane.Kubeconfig)
		require.NoError(t, err)
		moved := sandbox.Project + "/moved.yaml"
		require.NoError(t, os.WriteFile(moved, bytes.Replace(kubeconfig, []byte("127.0.0.1"), []byte("localhost"), 1), 0o600))
		s.Set("existingCluster.kubeconfig", moved)
		assert.Regexp(t, `Resources:\n +~ 1 to update\n +\d+ unchanged`, s.pulumi("preview"))
	})

	s.step("an unreachable cluster fails a destroy, until the documented way out", func(t *testing.T) {
		require.NoError(t, plane.HaltAPIServer())
		assert.Contains(t, s.refused("destroy", "--yes", "--skip-preview"), "unreachable")
		sandbox.Env = append(sandbox.Env, "PULUMI_K8S_DELETE_UNREACHABLE=true")
		s.pulumi("refresh", "--yes", "--skip-preview")
		s.pulumi("destroy", "--yes", "--skip-preview")
	})
}
