//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/harness"
)

func TestInterruptionsAndStockouts(t *testing.T) {
	t.Parallel()
	s := newStack(t, "minNodes", "2")
	awaitOutput := func(output func() string, text string) {
		require.Eventually(s.t, func() bool { return strings.Contains(output(), text) }, 5*time.Minute, 10*time.Millisecond)
	}

	for _, during := range []string{cloud.Cluster, cloud.NodePool} {
		s.step("interrupted during "+during[strings.LastIndex(during, ":")+1:], func(t *testing.T) {
			s.sandbox.SetFaults(cloud.Faults{HoldCreate: []string{during}})
			run := s.Start("up", "--yes", "--skip-preview")
			s.sandbox.AwaitHeld(during)
			run.Interrupt()
			awaitOutput(run.Output, "^C received")
			s.sandbox.SetFaults(cloud.Faults{})
			output, err := run.Wait()
			require.Error(t, err, output)
			assert.NotContains(t, s.pulumi("stack", "export"), "pending_operations")
		})
	}

	s.step("interrupted during the workloads, the next up completes", func(t *testing.T) {
		run := s.Start("up", "--yes", "--skip-preview")
		awaitOutput(run.Output, "Namespace main created")
		run.Interrupt()
		output, err := run.Wait()
		require.Error(t, err, output)
		require.NotContains(t, output, "example-model-tuning created")

		s.up()
		s.settled()
		assert.Len(t, s.cloudIDs(cloud.Cluster), 1)
		assert.Len(t, s.cloudIDs(cloud.NodePool), 2)
		assert.Len(t, s.get("nodes -l myorg.example.com/pool=gpu", ".metadata.name"), 2, "a new pool starts at minNodes")
		assert.Len(t, s.get("nodes -l myorg.example.com/pool=system", ".metadata.name"), 1)
		assert.Equal(t, slices.Repeat([]string{"Running"}, 6), s.get("pods -n kube-system", ".status.phase"),
			"GKE's agents on three nodes, its GPU agents on two, and its services")
		assert.Equal(t, []string{"gke-gcsfuse-sidecar"}, s.get(llmPods, ".spec.initContainers[0].name"))
	})

	s.step("killed, the documented recovery works", func(t *testing.T) {
		llm := s.get(llmPods, ".metadata.uid")
		s.Set("pools.more.gpuType", "a100")
		s.sandbox.SetFaults(cloud.Faults{HoldCreate: []string{cloud.NodePool}})
		run := s.Start("up", "--yes", "--skip-preview")
		s.sandbox.AwaitHeld(cloud.NodePool)
		run.Kill()
		_, _ = run.Wait()
		s.sandbox.SetFaults(cloud.Faults{})
		assert.Contains(t, s.refused("up", "--yes", "--skip-preview"), "locked")

		s.pulumi("cancel", "--yes")
		s.pulumi("refresh", "--yes", "--clear-pending-creates")
		s.up()
		assert.Len(t, s.cloudIDs(cloud.NodePool), 3)
		assert.Equal(t, llm, s.get(llmPods, ".metadata.uid"))
	})

	s.step("a pool in a zone that lacks its GPU is refused, and nothing is left of it", func(t *testing.T) {
		pools := s.cloudIDs(cloud.NodePool)
		s.Set("pools.misplaced.gpuZones[0]", "us-central1-f")
		assert.Contains(t, s.refused("up", "--yes", "--skip-preview"), "does not exist in zone us-central1-f")
		assert.Equal(t, pools, s.cloudIDs(cloud.NodePool))
		s.pulumi("config", "rm", "--path", "pools.misplaced")
	})

	s.step("a pool that fails to create leaves the old one serving, and stays until it is deleted by hand", func(t *testing.T) {
		pools, llm := s.cloudIDs(cloud.NodePool), s.get(llmPods, ".metadata.uid")
		s.sandbox.SetFaults(cloud.Faults{PoolFails: []string{"nvidia-a100-80gb"}})
		s.Set("gpuType", "a100-80gb")
		assert.Contains(t, s.refused("up", "--yes", "--skip-preview"), `created in the error state "ERROR"`)
		assert.Equal(t, llm, s.get(llmPods, ".metadata.uid"))
		assert.Equal(t, []string{"Running"}, s.get(llmPods, ".status.phase"))

		// The way out in docs/administrators/google-cloud.md: what Google lists and the state lacks is deleted.
		const billed = "nodes -l cloud.google.com/gke-accelerator=nvidia-a100-80gb"
		require.Len(t, s.cloudIDs(cloud.NodePool), len(pools)+1)
		assert.Len(t, s.get(billed, ".metadata.name"), 1)
		state := s.pulumi("stack", "export")
		for _, r := range s.sandbox.Resources() {
			if r.Type == cloud.NodePool && !strings.Contains(state, r.Props.Text("name")) {
				assert.Equal(t, cloud.Failed, r.Status)
				s.sandbox.DeleteByHand(r)
			}
		}
		assert.Equal(t, pools, s.cloudIDs(cloud.NodePool))
		s.awaitField(billed, ".metadata.name")
	})

	s.step("a pool that cannot grow fails no update, and a waiting run says why", func(t *testing.T) {
		s.sandbox.SetFaults(cloud.Faults{PoolStaysEmpty: []string{"nvidia-a100-80gb"}})
		assert.Contains(t, s.up("minNodes", "0", "gpuPod.enabled", "false"), "kubectl get pods,mt")
		for _, pool := range s.sandbox.Resources() {
			if pool.Type == cloud.NodePool && strings.Contains(pool.ID, "/gpu-") && !strings.Contains(pool.ID, "/system-") {
				assert.EqualValues(t, 0, pool.Props["initialNodeCount"], "a replacement must not start with the old pool's minimum")
			}
		}
		s.mustCreate(tuningRun("waiting", ""))
		s.awaitField("mt waiting", ".status.reason", "NoCapacity")

		s.sandbox.SetFaults(cloud.Faults{})
		s.awaitField("mt waiting", ".status.state", "Succeeded")
		s.awaitOnNodes(llmPods, acceleratorLabel, "nvidia-a100-80gb")
	})

	s.step("prod lives in the same project, and outlives dev", func(t *testing.T) {
		prod := &stack{Stack: s.sandbox.StackFrom("prod-with-a-name-far-longer-than-google-allows-anywhere", "examples/prod.yaml"), t: t, sandbox: s.sandbox}
		prod.up("gcp:project", harness.ProjectID)
		s.pulumi("destroy", "--yes")
		prod.awaitOnNodes(llmPods, poolLabel, "gpu", "gpu")
		prod.pulumi("preview", "--refresh", "--expect-no-changes")
		assert.Len(t, s.cloudIDs(cloud.Cluster), 1)
	})
}
