// Package pools checks the GPU pools' keys, and chooses each pool's machine, zones and disk.
package pools

import (
	"maps"
	"slices"

	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
)

// These limits are well above real use.
const (
	maxPools      = 100
	maxTotalNodes = 4000
)

// Inputs is what the pools must know of the rest of the stack.
type Inputs struct {
	Region   string // empty if it was refused
	Location string // a zone, or the region
	// MinimumsOn gives the least that each kind of pod on a pool needs, with its sidecar.
	MinimumsOn func(pool string) []PodSize
}

func (in Inputs) regional() bool { return in.Location == in.Region }

// Set is a stack's GPU pools.
type Set struct {
	// All has MainPool first, unless that is left out. It lacks a pool whose size is unknown after an error,
	// so that later checks don't use a guess.
	All   []Pool
	given Config
}

// OfExistingCluster is the one pool of a cluster that is managed elsewhere. Its GPU and its size are unknown.
func OfExistingCluster(placement Placement) Set {
	return Set{All: []Pool{{Nodes: Nodes{Name: MainPool}, Placement: placement}}, given: Config{Default: MainPool}}
}

// Resolve checks the pools of a cluster on GKE, and chooses their machines and zones.
func Resolve(r *decode.Report, given Config, in Inputs) Set {
	set := Set{given: given}
	if len(given.Others) > maxPools {
		r.Fail("pools", "has %d pools; the limit is %d", len(given.Others), maxPools)
		return set
	}
	add := func(name string) {
		if pool, isKnown := resolvePool(r, name, given.pool(name), in); isKnown {
			set.All = append(set.All, pool)
		}
	}
	add(MainPool)
	for _, name := range slices.Sorted(maps.Keys(given.Others)) {
		switch {
		case name == MainPool || name == SystemPool:
			r.Fail("pools."+name, "the name is taken by a pool that the stack always has; choose another")
		case !poolNamePattern.MatchString(name):
			r.Fail("pools."+name, "%q is not a pool name: up to 31 letters, digits and hyphens, a letter first and no hyphen last", name)
		default:
			add(name)
		}
	}
	set.checkDefault(r)
	set.resolveFallbacks(r)
	if total := MaxNodes(set.All); total > maxTotalNodes {
		r.Fail("pools", "the pools' maxNodes add up to %d; the limit is %d", total, maxTotalNodes)
	}
	return set
}

func (s Set) checkDefault(r *decode.Report) {
	switch name, others := s.Default(), s.given.poolNames(); {
	case len(others) == 0:
		r.Fail(Key(name, "maxNodes"),
			"0 leaves the stack without a GPU pool; add one under pools first, or use paused to stop paying for GPUs")
	case s.LeavesOut(name):
		r.Fail(Key(name, "maxNodes"),
			"0 leaves out pool %s, which takes the work that names no pool; "+
				"set defaultPool to %s", name, words.OneOf(others))
	default:
		s.Find(r, "defaultPool", name)
	}
}

// Default is the name of the pool for work that names none.
func (s Set) Default() string { return s.given.Default }

// LeavesOut reports whether the config has the pool with a maxNodes of 0.
func (s Set) LeavesOut(name string) bool { return s.given.leavesOut(name) }

// IsComplete is false when a pool is missing from All for problems of its own.
func (s Set) IsComplete() bool { return len(s.All) > 0 && len(s.All) == len(s.given.poolNames()) }

// Find returns the pool that a key names, or nil. It takes "" for the default pool, and refuses an unknown name.
// A pool that is missing for problems of its own gets no second message.
func (s Set) Find(r *decode.Report, key, name string) *Pool {
	switch names := s.given.poolNames(); {
	case name == "":
		name = s.Default()
	case s.LeavesOut(name):
		r.Fail(key, "pool %s is left out, since %s is 0; name another pool, or remove the key",
			name, Key(name, "maxNodes"))
	case !slices.Contains(names, name) && len(names) > 0:
		r.Fail(key, "%q is not a GPU pool of this stack; %s", name, words.Suggest(name, names))
	}
	return Named(s.All, name)
}

// Named returns the pool of that name, or nil.
func Named(pools []Pool, name string) *Pool {
	if i := slices.IndexFunc(pools, func(pool Pool) bool { return pool.Name == name }); i >= 0 {
		return &pools[i]
	}
	return nil
}

// MaxNodes is the most nodes that the pools can have together.
func MaxNodes(pools []Pool) (total int) {
	for _, pool := range pools {
		total += pool.MaxNodes
	}
	return total
}
