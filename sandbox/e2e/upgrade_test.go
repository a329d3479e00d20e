//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/controlplane"
)

func TestAStackOfTheReleaseIsTakenOverWithNothingReplaced(t *testing.T) {
	t.Parallel()
	s := newStack(t, "pools.train.gpuType", "a100", "pools.train.gpuCount", "2", "pools.train.maxNodes", "1",
		"teams.research.gpuQuota", "1", "teams.research.members", "user:member@example.com", "teams.vision.gpuQuota", "1",
		"llm.adapters.tickets", "runs/tickets/model")
	const runs = "mt first second -n research"
	identities := func() []string {
		kept := s.get("namespaces,pv,pvc,services,mt -A", ".metadata.uid")
		return slices.Concat(kept, s.cloudIDs(), s.get("pods -n research", ".metadata.uid"))
	}

	s.step("the release deploys, and its operator starts a run and queues another", func(t *testing.T) {
		s.sandbox.UseRelease(1)
		s.pulumi("up", "--yes", "--skip-preview")
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		s.mustCreate(tuningRun("first", "pool: train"), "-n", "research")
		s.awaitField("mt first -n research", ".status.state", "Running")
		s.mustCreate(tuningRun("second", "pool: train"), "-n", "research")
		s.awaitField(runs, ".status.state", "Queued", "Running")
		assert.Equal(t, []string{"Pending"}, s.get(llmPods, ".status.phase"), "the release's LLM does not fit beside GKE's own pods")
	})

	s.step("today's program replaces no cluster, pool, bucket, namespace, claim, Service or run", func(t *testing.T) {
		before := slices.DeleteFunc(identities(), func(id string) bool { return strings.Contains(id, "user:member@") })
		s.sandbox.UseToday()
		s.up()
		assert.Subset(t, identities(), before)
		s.awaitField(runs, ".status.state", "Queued", "Running")
		assert.Equal(t, []string{"1"}, s.get("mt first -n research", ".status.attempts"))
		s.awaitField(runs, ".status.preparation", "<none>", "Done")
		s.settled()
		assert.Equal(t, []string{"llm"}, s.get("service llm", `.spec.selector.app\.kubernetes\.io/name`), "it still has all of vLLM's routes")
		assert.Contains(t, s.kubectl("get", "deployment/llm", "-o", "jsonpath={.metadata.annotations}"), "/models/runs/tickets/model")
		s.pulumi("preview", "--expect-no-changes")
	})

	s.step("the queued run gets its turn", func(t *testing.T) {
		s.kubectl("delete", "mt/first", "-n", "research")
		s.awaitField("mt second -n research", ".status.state", "Running")
	})
}
