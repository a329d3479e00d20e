//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/harness"
)

func TestBenchStatusOfABusyStack(t *testing.T) {
	const runs, running = 1000, 199
	sandbox := harness.New(t)
	stack := sandbox.Stack("dev")
	stack.Must("config", "set-all", "--path", "--plaintext", "gpuCount=8", "--plaintext", "maxNodes=25", "--plaintext", "tuning.sample=false", "--plaintext", "gpuPod.enabled=false")
	stack.Must("up", "--yes", "--skip-preview")
	require.NoError(t, stack.Plane().AnnotateNewPods(t.Context(), "llm", controlplane.RunFor, "1h"))
	const run = "---\n{apiVersion: myorg.example.com/v1, kind: ModelTuning, metadata: {generateName: run-}, spec: {dataSetName: my-dataset}}\n"
	file := filepath.Join(t.TempDir(), "runs.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.Repeat(run, runs)), 0o600))
	sandbox.Must("kubectl", "create", "-n", "llm", "-f", file)
	require.Eventually(t, func() bool {
		states, _ := sandbox.Run("kubectl", "get", "mt", "-n", "llm", "-o", "jsonpath={.items[*].status.state}")
		return strings.Count(states, "Running") == running && strings.Count(states, "Queued") == runs-running
	}, 10*time.Minute, 10*time.Second)
	require.Contains(t, sandbox.Must("make", "status"), fmt.Sprintf("and %d more", runs-running-1))

	var ours, kubectl []time.Duration
	for range 5 {
		ours, kubectl = append(ours, timed(t, sandbox, "make", "status")), append(kubectl, timed(t, sandbox, "kubectl", "get", "nodes,pods,mt", "-A"))
	}
	slices.Sort(ours)
	slices.Sort(kubectl)
	harness.AtMost(t, fmt.Sprintf("seconds for make status with %d runs, beside %.2f for kubectl get nodes,pods,mt", runs, kubectl[2].Seconds()), ours[2].Seconds(), 2)
}
