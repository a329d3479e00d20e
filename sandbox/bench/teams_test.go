//go:build bench

package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
)

// The larger number is the limit that the config sets.
const fewTeams, manyTeams = 20, 200

func TestBenchTeams(t *testing.T) {
	sandbox := harness.New(t)
	stack := sandbox.Stack("dev")
	stack.Must("up", "--yes", "--skip-preview")
	withoutTeams, err := os.ReadFile(sandbox.StackFile(stack.Name))
	require.NoError(t, err)

	previewAdding := func(teams int) time.Duration {
		config := strings.Replace(string(withoutTeams), "config:\n", "config:\n  teams:\n"+teamEntries(teams), 1)
		require.NoError(t, os.WriteFile(sandbox.StackFile(stack.Name), []byte(config), 0o600))
		began := time.Now()
		out := stack.Must("preview")
		took := time.Since(began)
		require.Contains(t, out, fmt.Sprintf("team-t%d/", teams-1))
		return took
	}
	// With a file as its backend, Pulumi's CLI serializes the whole state at every step, even of a preview. The variable turns that off.
	for _, skip := range []string{"true", "false"} {
		t.Run("PULUMI_SKIP_CHECKPOINTS="+skip, func(t *testing.T) {
			sandbox.Env = []string{"PULUMI_SKIP_CHECKPOINTS=" + skip}
			// The small preview runs before and after the large one, so that a busy moment costs both alike.
			before, many, after := previewAdding(fewTeams), previewAdding(manyTeams), previewAdding(fewTeams)
			what, few := fmt.Sprintf("preview of %d new teams and of %d", manyTeams, fewTeams), (before+after)/2
			if skip == "true" {
				compare(t, what, many, few, 12)
			} else { // This measures Pulumi's own writing of state, so it has no target.
				t.Logf("%s, %.2f s against %.2f s: %.1f", what, many.Seconds(), few.Seconds(), many.Seconds()/few.Seconds())
			}
		})
	}
}

func teamEntries(teams int) string {
	var entries strings.Builder
	for i := range teams {
		fmt.Fprintf(&entries, "    t%d: {members: ['user:t%d@example.com']}\n", i, i)
	}
	return entries.String()
}
