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
	"gke-gpu-platform/sandbox/toolchain"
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
	compare("warm preview", median(warm), median(baseline), 0.6)
	compare("bad config to error", median(refusal), median(baseline), 0.25)
}

func TestBenchMakeUp(t *testing.T) {
	sandbox := harness.New(t)
	first, target := "first make up (warm caches)", "none; COLD=1 measures empty caches"
	if os.Getenv("COLD") != "" {
		first, target = "first make up (empty caches)", "20m"
		empty := t.TempDir()
		require.NoError(t, os.RemoveAll(filepath.Join(sandbox.Project, "bin")))
		sandbox.Env = []string{
			toolchain.CacheVariable + "=" + empty + "/tools", "MAMBA_ROOT_PREFIX=" + empty + "/mamba",
			"GOCACHE=" + empty + "/build", "GOMODCACHE=" + empty + "/modules",
		}
		t.Cleanup(func() { timed(t, sandbox, "go", "clean", "-modcache") })
	}
	fmt.Printf("%s: %.1f s, target %s\n", first, timed(t, sandbox, "make", "up").Seconds(), target)
	fmt.Printf("make up with nothing to change: %.1f s\n", timed(t, sandbox, "make", "up").Seconds())
	timed(t, sandbox, "make", "down")
	fmt.Printf("make up after make down: %.1f s, target 45 s\n", timed(t, sandbox, "make", "up").Seconds())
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

func compare(what string, ours, baseline time.Duration, target float64) {
	fmt.Printf("%s: ours %.2f s, baseline %.2f s, ratio %.2f, target %.2f (medians of %d)\n",
		what, ours.Seconds(), baseline.Seconds(), ours.Seconds()/baseline.Seconds(), target, rounds)
}
