package pools

import (
	"slices"
	"strings"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/decode"
)

func (s Set) resolveFallbacks(r *decode.Report) {
	for i := range s.All {
		pool := &s.All[i]
		given, key := s.given.pool(pool.Name), Key(pool.Name, "fallbackPool")
		switch {
		case given.FallbackPool == "" && r.GivenKeys[Key(pool.Name, "fallbackSeconds")]:
			r.Warn(Key(pool.Name, "fallbackSeconds"), "has no effect without %s", key)
		case given.FallbackPool == "" || s.Find(r, key, given.FallbackPool) == nil:
		case given.FallbackPool == pool.Name || slices.Contains(FallbacksOf(s.All, given.FallbackPool), pool.Name):
			cycle := slices.Concat([]string{pool.Name, given.FallbackPool}, FallbacksOf(s.All, given.FallbackPool))
			r.Fail(key, "would make a cycle, %s; remove one of these fallbacks. Work goes back to its own pool by itself", strings.Join(cycle[:slices.Index(cycle[1:], pool.Name)+2], " → "))
		default:
			pool.Fallback = contract.Fallback{Pool: given.FallbackPool, Seconds: given.FallbackSeconds}
		}
	}
}

// FallbacksOf lists the pools that a pool's work goes to, one after the other.
func FallbacksOf(pools []Pool, name string) (names []string) {
	for pool := Named(pools, name); pool != nil && pool.Fallback.Pool != ""; pool = Named(pools, pool.Fallback.Pool) {
		names = append(names, pool.Fallback.Pool)
	}
	return names
}
