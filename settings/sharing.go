package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

// DefaultKueueImage is the release whose kinds and rights addons/kueue has.
const DefaultKueueImage = "registry.k8s.io/kueue/kueue:v0.19.2"

// Kueue takes at most this many flavors for a resource, and each pool is one.
const maxKueuePools = 64

// KueueRequests is what Kueue's pod asks of the system pool.
var KueueRequests = Resources{MilliCPU: 200, MemoryMiB: 512}

// Kueue is how a stack with queue: kueue shares its GPUs. The guarantees are in the namespaces.
type Kueue struct {
	Image      string // empty when the cluster has a Kueue of its own
	SharedGPUs int    // on an existing cluster, whose size is unknown
}

func (r *resolver) resolveGuarantee(namespace *Namespace, keyPrefix string, given map[string]int) {
	key, total := keyPrefix+"gpuGuarantee", 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] == 0 && r.config.leavesOut(name) {
			continue
		}
		// A number alone arrives under the name *, and is for the default pool.
		if pool := r.findPool(key+"."+name, strings.TrimSuffix(name, "*")); pool != nil && given[name] > 0 {
			if namespace.Guarantee == nil {
				namespace.Guarantee = map[string]int{}
			}
			namespace.Guarantee[pool.Name], total = namespace.Guarantee[pool.Name]+given[name], total+given[name]
		}
	}
	if total > namespace.GPUQuota && !r.Failed(keyPrefix+"gpuQuota") && r.everyPoolIsKnown() {
		r.Fail(key, "%d is more than the %d that the namespace may use at all; lower it, or raise %sgpuQuota", total, namespace.GPUQuota, keyPrefix)
	}
}

func guaranteeKey(namespace Namespace) string {
	if team, isTeam := strings.CutPrefix(namespace.Key, "team-"); isTeam {
		return "teams." + team + ".gpuGuarantee"
	}
	return "gpuGuarantee"
}

func (r *resolver) resolveQueue() {
	needsKueue := "queue"
	if i := slices.IndexFunc(r.plan.Namespaces, func(n Namespace) bool { return len(n.Guarantee) > 0 }); i >= 0 {
		needsKueue = guaranteeKey(r.plan.Namespaces[i])
	}
	switch {
	case needsKueue == "queue" && r.config.Queue != "kueue":
		return
	case r.config.Queue == "builtin":
		r.Fail("queue", "is builtin, which has no guarantees, but %s is set; remove either", needsKueue)
	case r.plan.Tuning == nil:
		r.Fail(needsKueue, "needs the operator, which keeps Kueue's queues; leave tuning.enabled on and, on an existing cluster, set tuning.imageRepository")
	case len(r.plan.Pools) > maxKueuePools:
		r.Fail("pools", "makes %d pools, but Kueue takes at most %d", len(r.plan.Pools), maxKueuePools)
	}
	r.checkImage("tuning.kueueImage", r.config.Tuning.KueueImage)
	r.plan.Kueue = &Kueue{Image: cmp.Or(r.config.Tuning.KueueImage, DefaultKueueImage)}
	for _, pool := range r.plan.Pools {
		r.checkGuaranteesFit(pool)
	}
	if existing := r.config.ExistingCluster; existing != nil {
		for _, namespace := range r.plan.Namespaces {
			r.plan.Kueue.SharedGPUs = max(r.plan.Kueue.SharedGPUs, namespace.GPUQuota)
		}
		if existing.HasKueue {
			r.plan.Kueue.Image = ""
		}
	}
}

// checkGuaranteesFit counts the stack's Deployments as a guarantee of the main namespace, whether or not it has one.
func (r *resolver) checkGuaranteesFit(pool Pool) {
	total, lastKey := 0, ""
	var parts []string
	for i, namespace := range r.plan.Namespaces {
		gpus, holder := namespace.Guarantee[pool.Name], namespace.Name
		if gpus > 0 {
			lastKey = guaranteeKey(namespace)
		}
		if i == 0 && pool.ReservedUnits > gpus {
			gpus, holder = pool.ReservedUnits, "the stack's Deployments"
		}
		if gpus > 0 {
			total, parts = total+gpus, append(parts, fmt.Sprintf("%s (%d)", holder, gpus))
		}
	}
	switch size := pool.MaxNodes * pool.UnitsPerNode; {
	case size == 0:
		r.plan.Kueue.SharedGPUs = total
	case total > size && lastKey != "":
		r.Fail(lastKey, "makes %s guaranteed in pool %s, which has %d at its maxNodes: %s; lower one, or raise %s",
			words.Plural(total, "GPU"), pool.Name, size, strings.Join(parts, ", "), poolKey(pool.Name, "maxNodes"))
	}
}
