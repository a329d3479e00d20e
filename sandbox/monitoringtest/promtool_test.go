//go:build e2e

package monitoringtest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/toolchain"
)

const files = "../../monitoring/"

func promtool(t *testing.T, args ...string) {
	t.Helper()
	require.NoError(t, toolchain.Install(t.Context(), toolchain.Promtool))
	out, err := exec.Command(toolchain.Promtool.Path("promtool"), args...).CombinedOutput()
	require.NoError(t, err, string(out))
}

func TestEachAlertFiresWhenItIsDue(t *testing.T) {
	promtool(t, "test", "rules", files+"testdata/rules_test.yaml")
}

// The labels are those of GKE's DCGM package on one node, and those of NVIDIA's own exporter behind another scraper on the second.
const gpuSeries = `[
  {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="a", gpu="0", namespace="research"}', values: 80x5},
  {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{Hostname="a", gpu="0", namespace="research"}', values: 0.5x5},
  {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="a", gpu="1"}', values: 0x5},
  {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{hostname="b", gpu="0", GPU_I_ID="1", namespace="gpu-operator", exported_namespace="llm"}', values: 0.25x5},
  {series: 'DCGM_FI_DEV_FB_USED{Hostname="a", gpu="0", namespace="research"}', values: 20480x5},
  {series: 'DCGM_FI_DEV_FB_USED{Hostname="a", gpu="1"}', values: 1024x5},
  {series: 'DCGM_FI_DEV_FB_USED{hostname="b", gpu="0", GPU_I_ID="1", namespace="gpu-operator", exported_namespace="llm"}', values: 2048x5},
  {series: 'gpu_platform_node{node="a", pool="train", pod="old"}', values: 1x5},
  {series: 'gpu_platform_node{node="a", pool="train", pod="new"}', values: 1x5},
  {series: 'gpu_platform_node{node="b", pool="gpu"}', values: 1x5}]`

func TestTheGPUPanelsSplitByPoolAndTeam(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets [1]struct{ Expr string }
		}
	}
	text, err := os.ReadFile(files + "grafana-dashboard.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	queries := map[string]string{}
	for _, panel := range dashboard.Panels {
		queries[panel.Title] = panel.Targets[0].Expr
	}

	var cases string
	for title, samples := range map[string]map[string]float64{
		"GPU use by pool (%)":      {`pool="train"`: 40, `pool="gpu"`: 25},
		"GPU use by team (%)":      {`team="research"`: 80, `team="llm"`: 25},
		"GPU memory by pool (GiB)": {`pool="train"`: 21, `pool="gpu"`: 2},
		"GPU memory by team (GiB)": {`team="research"`: 20, `team="llm"`: 2},
		"GPU nodes":                {`pool="train"`: 1, `pool="gpu"`: 1},
	} {
		cases += fmt.Sprintf("{eval_time: 2m, expr: %q, exp_samples: [", queries[title])
		for labels, value := range samples {
			cases += fmt.Sprintf("{labels: '{%s}', value: %g},", labels, value)
		}
		cases += "]},"
	}
	rules, err := filepath.Abs(files + "rules.yaml")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "panels.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "{rule_files: [%q], tests: [{interval: 1m, input_series: %s, promql_expr_test: [%s]}]}", rules, gpuSeries, cases), 0o600))
	promtool(t, "test", "rules", file)
}
