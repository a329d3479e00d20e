package settings

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Pulumi passes the whole config as JSON in one environment variable, and Linux refuses to start a program with a variable over 128 KiB.
const configLimitKiB, configWarningKiB = 128, 96

// warnNearSizeLimit warns early, because past the limit this program never starts and so cannot explain the error.
func (r *resolver) warnNearSizeLimit(source Source) {
	encoded, _ := json.Marshal(source.Values)
	if len(encoded) < configWarningKiB<<10 {
		return
	}
	byLength := func(a, b string) int { return len(source.Values[a]) - len(source.Values[b]) }
	largest := slices.MaxFunc(slices.Sorted(maps.Keys(source.Values)), byLength)
	r.Warn(strings.TrimPrefix(largest, source.Project+":"),
		"is the largest key in a config of %d KiB; at %d KiB, Pulumi fails on Linux with 'argument list too long'. Put large values on the volume, or split the teams over stacks",
		len(encoded)>>10, configLimitKiB)
}
