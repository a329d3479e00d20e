//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
)

// usage runs gpuctl usage as the administrator, or as a member in a namespace.
func (s *stack) usage(member, namespace string) (report cloud.Props, printed string) {
	config, err := clientcmd.Load([]byte(s.Must("stack", "output", "kubeconfig", "--show-secrets")))
	require.NoError(s.t, err)
	if context := config.Contexts[config.CurrentContext]; member != "" {
		context.Namespace, config.AuthInfos[context.AuthInfo].Impersonate = namespace, member
	}
	file := s.t.TempDir() + "/kubeconfig"
	require.NoError(s.t, clientcmd.WriteToFile(*config, file))
	printed, err = s.sandbox.Run("env", "bin/gpuctl", "--kubeconfig", file, "usage", "-o", "json")
	if err == nil {
		require.NoError(s.t, json.Unmarshal([]byte(printed), &report), printed)
	}
	return report, printed
}

// A node of eight H100s costs a dollar in about 40 seconds.
func TestABudgetHoldsAndUsageOutlastsItsTeamNightly(t *testing.T) {
	t.Parallel()
	const member, asMember = "researcher@example.com", "--as=researcher@example.com"
	s := newStack(t, "gpuPod.enabled", "false", "tuning.sample", "false", "deletionProtection", "false",
		"pools.big.gpuType", "h100", "pools.big.gpuCount", "8", "pools.big.maxNodes", "1",
		"teams.research.members", "user:"+member, "teams.research.monthlyBudget", "1", "teams.search.gpuQuota", "1")
	dollarsOf := func(report cloud.Props, team string) float64 {
		at := slices.Index(rows(report, "teams", "name"), team)
		require.GreaterOrEqual(s.t, at, 0, report)
		return report["teams"].([]any)[at].(map[string]any)["dollars"].(float64)
	}

	s.step("a run spends the budget, and waits", func(t *testing.T) {
		s.up()
		s.sandbox.Must("env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "make", "gpuctl")
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		s.mustCreate(tuningRun("large", "pool: big, gpus: 8, retries: 0"), "-n", "research", asMember)
		s.awaitField("mt large -n research", ".status.state", "Running")
		s.awaitField("mt large -n research", ".status.reason", "OverBudget")
		s.awaitField(livePods+" -n research", ".metadata.name")
	})

	s.step("the team gets no GPU pod, whatever a member deletes or writes, and others do", func(t *testing.T) {
		s.kubectl("delete", "configmaps,secrets", "--all", "-n", "research", asMember)
		s.kubectl("create", "configmap", "usage", "-n", "research", asMember)
		for _, words := range []string{"delete lease usage -n research", "get configmap usage -n modeltuning-system"} {
			output, _ := s.Kubectl(append(strings.Fields(words), asMember)...)
			assert.Contains(t, output, "Forbidden")
		}
		output, err := s.create(pod("notebook", "big", 1), "-n", "research", asMember)
		require.Error(t, err)
		assert.Contains(t, output, "Team research has spent its budget of $1")
		s.mustCreate(pod("on-cpu", "", 0), "-n", "research", asMember)
		s.mustCreate(pod("notebook", "big", 1), "-n", "search")
	})

	s.step("a member sees their own team, and the administrator all", func(t *testing.T) {
		s.await([]string{"research", "search"}, func() []string {
			report, _ := s.usage("", "")
			s.kubectl("delete", "pods", "--all", "-n", "search")
			return slices.Sorted(slices.Values(rows(report, "teams", "name")))
		})
		own, printed := s.usage(member, "research")
		require.Equal(t, []string{"research"}, rows(own, "teams", "name"), printed)
		assert.NotContains(t, own, "idle")
		assert.InDelta(t, 1.2, dollarsOf(own, "research"), 0.2)
		_, printed = s.usage(member, "search")
		assert.Contains(t, printed, "not that of a team that you belong to")
	})

	s.step("a higher budget lets the run go on", func(t *testing.T) {
		s.up("teams.research.monthlyBudget", "1000")
		s.mustCreate(pod("notebook", "gpu", 1), "-n", "research", asMember)
		s.awaitField("mt large -n research", ".status.state", "Running")
	})

	s.step("the figures stay when the team has gone", func(t *testing.T) {
		s.pulumi("config", "rm", "--path", "teams.research")
		s.up()
		report, _ := s.usage("", "")
		assert.Greater(t, dollarsOf(report, "research"), 1.0)
	})
}
