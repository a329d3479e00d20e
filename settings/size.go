package settings

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Pulumi hands the program its whole config as JSON in one environment variable, and Linux starts no program with a longer one.
const configLimitKiB, configWarningKiB = 128, 96

// warnNearSizeLimit speaks while it can: past the limit, this program is never started.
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
