//go:build bench

package stack

import (
	"fmt"
	"io"
	"log"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func sizedConfig(pools, teams int) string {
	var config strings.Builder
	config.WriteString(prebuilt + "pools:\n")
	for i := range pools {
		fmt.Fprintf(&config, "  pool-%d: {}\n", i)
	}
	config.WriteString("teams:\n")
	for i := range teams {
		fmt.Fprintf(&config, "  team-%d: {gpuQuota: 1, members: \"user:member-%d@example.com\"}\n", i, i)
	}
	return config.String()
}

// measure gives the median of five runs: seconds, and MiB allocated.
func measure(t *testing.T, config string) (seconds, mebibytes float64) {
	var times, sizes []float64
	for range 5 {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		start := time.Now()
		mustRun(t, config, false)
		times = append(times, time.Since(start).Seconds())
		runtime.ReadMemStats(&after)
		sizes = append(sizes, float64(after.TotalAlloc-before.TotalAlloc)/(1<<20))
	}
	slices.Sort(times)
	slices.Sort(sizes)
	return times[2], sizes[2]
}

func TestBenchProgramUnderMocks(t *testing.T) {
	log.SetOutput(io.Discard)
	smallTime, smallMemory := measure(t, sizedConfig(5, 10))
	largeTime, largeMemory := measure(t, sizedConfig(50, 100))
	assert.LessOrEqual(t, largeTime/smallTime, 12.0, "MISSED")
	fmt.Printf("50 pools and 100 teams under mocks, time: %.2f s; baseline (5 and 10) %.2f s; ratio %.1f, target 12 or less\n", largeTime, smallTime, largeTime/smallTime)
	assert.LessOrEqual(t, largeMemory/smallMemory, 12.0, "MISSED")
	fmt.Printf("50 pools and 100 teams under mocks, allocated: %.0f MiB; baseline %.0f MiB; ratio %.1f, target 12 or less\n", largeMemory, smallMemory, largeMemory/smallMemory)
}
