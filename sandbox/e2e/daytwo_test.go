//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
)

// makeAs runs make with the exported kubeconfig: as the administrator, or as a member in a namespace.
func (s *stack) makeAs(member, namespace string, args ...string) (string, error) {
	config, err := clientcmd.Load([]byte(s.Must("stack", "output", "kubeconfig", "--show-secrets")))
	require.NoError(s.t, err)
	if context := config.Contexts[config.CurrentContext]; member != "" {
		context.Namespace, config.AuthInfos[context.AuthInfo].Impersonate = namespace, member
	}
	file := s.t.TempDir() + "/kubeconfig"
	require.NoError(s.t, clientcmd.WriteToFile(*config, file))
	return s.sandbox.Run("env", append([]string{"-u", "MAKEFLAGS", "-u", "MAKELEVEL", "KUBECONFIG=" + file, "make"}, args...)...)
}

func (s *stack) status(member, namespace string) (report cloud.Props) {
	s.t.Helper()
	output, err := s.makeAs(member, namespace, "status", "-o", "json")
	require.NoError(s.t, err, output)
	require.NoError(s.t, json.Unmarshal([]byte(output), &report), output)
	return report
}

// rows gives these fields of each row of one part of a report.
func rows(report cloud.Props, part string, fields ...string) (found []string) {
	for _, row := range report[part].([]any) {
		var values []string
		for _, field := range fields {
			values = append(values, fmt.Sprint(row.(map[string]any)[field]))
		}
		found = append(found, strings.Join(values, " "))
	}
	return found
}

func (s *stack) gpuSeconds(run string) int {
	seconds, err := strconv.Atoi(s.get("mt "+run, ".status.gpuSeconds")[0])
	require.NoError(s.t, err)
	return seconds
}

func TestDayTwoOnABusyProtectedStack(t *testing.T) {
	t.Parallel()
	const member = "member@example.com"
	s := newStack(t, "deletionProtection", "true", "maxNodes", "4", "maxMonthlyCost", "3000", "gpuPod.enabled", "false", "tuning.sample", "false",
		"teams.research.gpuQuota", "2", "teams.research.members", "user:"+member, "teams.search.gpuQuota", "1")
	page, err := os.ReadFile("../../docs/administrators/operating.md")
	require.NoError(t, err)
	removal := strings.Split(regexp.MustCompile("(?s)## Removing a team.*?```sh\n(.*?)\n```").FindStringSubmatch(string(page))[1], "\n")
	follow := func(commands []string) string {
		s.kubeconfig = ""
		return s.sandbox.Must("env", "PULUMI_STACK=dev", "PULUMI_SKIP_CONFIRMATIONS=true", "sh", "-ec", strings.Join(commands, "\n"))
	}

	s.step("status shows the nodes' cost, who holds the GPUs, who waits, and what is idle", func(t *testing.T) {
		s.up()
		for _, team := range []string{"research", "search"} {
			require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), team, controlplane.RunFor, "1h"))
		}
		s.mustCreate(pod("notebook", "gpu", 1), "-n", "research")
		s.mustCreate(pod("brief", "gpu", 1), "-n", "search")
		s.createRunsInOrder("research", "retries: 0", "first", "second", "third")
		s.awaitField("mt -n research", ".status.state", "Queued", "Queued", "Running")
		s.awaitField("pods -A -l test", ".status.phase", "Running", "Running")
		s.awaitField(llmPods, ".status.phase", "Running")
		s.kubectl("delete", "pod", "brief", "-n", "search")

		report := s.status("", "")
		assert.Equal(t, []string{"gpu g2-standard-4 4 3", "system e2-standard-4 1 0"}, rows(report, "pools", "name", "machine", "nodes", "gpusInUse"))
		assert.Equal(t, []string{"research 2 2", "llm 4 1", "search 1 0"}, rows(report, "teams", "name", "quota", "inUse"))
		assert.Equal(t, []string{"Qwen/Qwen3-0.6B awake"}, rows(report, "models", "name", "state"))
		assert.Equal(t, []string{"second WaitingForQuota", "third WaitingForQuota"}, rows(report, "waiting", "name", "reason"))
		assert.Equal(t, []string{"1 no pod has them"}, rows(report, "idle", "gpus", "why"))
		// The estimate counts one GPU node, and Google lists a g2-standard-4 at about $0.71 an hour.
		running := s.Outputs()["estimated_cost"].(map[string]any)["running"].(float64)
		assert.InEpsilon(t, running+3*0.71*730, report["dollarsPerHour"].(float64)*730, 0.03)
		text, err := s.makeAs("", "", "status")
		require.NoError(t, err, text)
		t.Log("\n" + text)
		assert.Regexp(t, `\nrun research/second and 1 more +2 +gpu +\w+ +WaitingForQuota: `, text)
		assert.Regexp(t, `POOL +GPUS +NODES +COST .*\n.* gpu +1 +1 +0\.\d{4} `, s.kubectl("get", "mt", "first", "-n", "research", "-o", "wide"))
	})

	s.step("a member sees their own team, and is told what is hidden", func(t *testing.T) {
		report := s.status(member, "research")
		assert.Equal(t, []string{"research 2 2"}, rows(report, "teams", "name", "quota", "inUse"))
		assert.Len(t, report["waiting"], 2)
		assert.Nil(t, report["dollarsPerHour"])
		assert.Contains(t, report["hidden"], "pools and their cost")
		output, err := s.makeAs(member, "default", "status")
		assert.Error(t, err)
		assert.Contains(t, output, "kubectl config set-context --current --namespace TEAM")
	})

	s.step("a stack over its budget can be paused but not unpaused, and a run's use outlasts that", func(t *testing.T) {
		s.Set("maxMonthlyCost", "1000")
		assert.Contains(t, s.refused("preview"), "maxMonthlyCost: $1000 is less than")
		assert.Contains(t, s.up("paused", "true"), "can't be unpaused")
		s.awaitField(livePods+" -n research", ".metadata.name", "notebook")
		s.awaitField("mt first -n research", ".status.meter.pods", "<none>")
		paused := s.gpuSeconds("first -n research")
		assert.Greater(t, paused, 5, "it ran during the whole update")
		assert.Contains(t, rows(s.status("", ""), "idle", "pod", "why"), "research/notebook held while the stack is paused")

		s.up("paused", "false", "maxMonthlyCost", "3000")
		s.awaitField("mt first -n research", ".status.state", "Running")
		assert.InDelta(t, paused+5, s.gpuSeconds("first -n research"), 5, "the pause itself costs nothing")
	})

	s.step("only a retired team can be removed, and the update names its bucket", func(t *testing.T) {
		bucket := s.Outputs()["model_buckets"].(map[string]any)["research"].(string)
		assert.Contains(t, follow(removal[:2]), "teams.research: is retired")
		s.awaitField("mt -n research", ".status.reason", "Retired", "Retired", "Retired")
		s.awaitField(livePods+" -n research", ".metadata.name")
		output, _ := s.create(pod("late", "gpu", 1), "-n", "research", "--as="+member)
		assert.Contains(t, output, "exceeded quota")

		attach := "pulumi config set --path teams.research.bucket " + bucket
		assert.Contains(t, follow(removal[2:]), attach)
		assert.Empty(t, s.get("namespace research", ".metadata.name"))
		assert.NotContains(t, follow([]string{attach, "pulumi up --skip-preview"}), "is kept")
		assert.Equal(t, []string{bucket}, s.get("pv "+s.get("pvc models -n research", ".spec.volumeName")[0], ".spec.csi.volumeHandle"))

		s.pulumi("config", "rm", "--path", "teams.search")
		assert.Contains(t, s.refused("preview"), "protect")
	})
}
