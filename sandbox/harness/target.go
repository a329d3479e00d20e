package harness

import (
	"fmt"
	"testing"
)

// AtMost prints a benchmark's figure beside its target, and fails the benchmark if it is above it.
func AtMost(t testing.TB, what string, figure, target float64) {
	t.Helper()
	line := fmt.Sprintf("%s: %.2f (target: at most %g)", what, figure, target)
	if figure > target {
		t.Error("MISSED", line)
	} else {
		fmt.Println(line)
	}
}
