//go:build bench

package tuningtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/harness"
)

// The day has 12 slots, each of which stands for two hours. Three teams share 12 GPUs.
const (
	slots, slotLength = 12, 12 * time.Second
	dayGPUs, dayShare = 12, 4
)

// replayDay has each team want every GPU in a random third of the slots. It returns the share of the GPUs' time in which
// a pod ran on them, and the longest that a team waited for its own four.
func replayDay(t *testing.T, name string, quota int, borrow bool) (use float64, longestWait time.Duration) {
	s := size{quota: quota, maxNodes: dayGPUs / 4, gpusPerNode: 4, automatic: true}
	measure(t, name, s, func(w *world) {
		teams, random := []*world{w, w.addTeam(s), w.addTeam(s)}, rand.New(rand.NewPCG(1, 2))
		busy, guarantees := map[*world][]int{}, map[*world]int{}
		for _, team := range teams {
			require.NoError(w.t, w.plane.AnnotateNewPods(w.t.Context(), team.namespace, controlplane.RunFor, "1h"))
			busy[team], guarantees[team] = random.Perm(slots)[:slots/3], dayShare
		}
		if borrow {
			w.installKueue(guarantees)
		}
		w.awaitLeader()
		if borrow {
			teams[2].awaitQueue()
		}
		waitingSince, samples, start := map[*world]time.Time{}, 0, time.Now()
		for slot := range slots {
			for _, team := range teams {
				switch was, is := slices.Contains(busy[team], slot-1), slices.Contains(busy[team], slot); {
				case was && !is:
					require.NoError(w.t, w.api().Delete().AbsPath(team.runsPath()).Do(w.t.Context()).Error())
					require.NotContains(w.t, waitingSince, team, "a team never got its GPUs")
				case is && !was:
					waitingSince[team] = time.Now()
					for i := range dayGPUs {
						team.submit(fmt.Sprint("run-", slot, "-", i), nil)
					}
				}
			}
			for ; time.Since(start) < time.Duration(slot+1)*slotLength; time.Sleep(200 * time.Millisecond) {
				for _, team := range teams {
					running := team.runningPods()
					if since, waits := waitingSince[team]; waits && running >= dayShare {
						longestWait = max(longestWait, time.Since(since))
						delete(waitingSince, team)
					}
					if slices.Contains(busy[team], slot) {
						use += float64(running) / dayGPUs
					}
				}
				samples++
			}
		}
		use /= float64(samples)
	})
	t.Logf("%s: GPUs in use for %.0f%% of the day; longest wait for a team's own GPUs %.1f s", name, 100*use, longestWait.Seconds())
	return use, longestWait
}

func TestBenchADayOfThreeTeams(t *testing.T) {
	capped, _ := replayDay(t, "fixed caps", dayShare, false)
	borrowed, longestWait := replayDay(t, "borrowing", dayGPUs, true)
	harness.AtMost(t, "GPU use with fixed caps, against that with borrowing", capped/borrowed, 1/1.5)
	harness.AtMost(t, "seconds to get borrowed GPUs back, with no checkpoint to save", longestWait.Seconds(), 10)
}
