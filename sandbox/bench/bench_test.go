//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
)

const rounds = 5

func TestBenchPreview(t *testing.T) {
	sandbox := harness.New(t)
	good, bad := sandbox.Stack("dev"), sandbox.Stack("bad")
	bad.Must("config", "set", "gpuCount", "3")
	good.Must("up", "--yes", "--skip-preview")
	// The baseline builds in the root module, so both have the same SDKs.
	require.NoError(t, os.CopyFS(filepath.Join(sandbox.Project, "baseline"), os.DirFS("testdata/baseline")))
	timed(t, sandbox, "pulumi", "-C", "baseline", "stack", "init", "baseline")
	timed(t, sandbox, "pulumi", "-C", "baseline", "up", "--yes", "--skip-preview")

	// The three take turns, so that a busy moment costs each of them alike.
	var baseline, warm, refusal []time.Duration
	for range rounds {
		baseline = append(baseline, timed(t, sandbox, "pulumi", "-C", "baseline", "preview", "--expect-no-changes"))
		warm = append(warm, timed(t, sandbox, "pulumi", "preview", "--stack", good.Name))
		began := time.Now()
		out, err := bad.Pulumi("preview")
		refusal = append(refusal, time.Since(began))
		require.Error(t, err)
		require.Contains(t, out, "gpuCount")
	}
	compare(t, "warm preview", median(warm), median(baseline), 0.6)
	compare(t, "bad config to error", median(refusal), median(baseline), 0.25)
}

func timed(t *testing.T, sandbox *harness.Sandbox, program string, args ...string) time.Duration {
	t.Helper()
	began := time.Now()
	sandbox.Must(program, args...)
	return time.Since(began)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func compare(t *testing.T, what string, ours, baseline time.Duration, target float64) {
	t.Helper()
	harness.AtMost(t, fmt.Sprintf("%s, %.2f s against %.2f s", what, ours.Seconds(), baseline.Seconds()), ours.Seconds()/baseline.Seconds(), target)
}
