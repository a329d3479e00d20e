package teams

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/words"
	"gke-gpu-platform/settings/pools"
)

// DefaultKueueImage is the release whose kinds and rights workloads/kueue has.
const DefaultKueueImage = "registry.k8s.io/kueue/kueue:v0.19.2"

// Kueue takes at most this many flavors for a resource, and each pool is one.
const maxKueuePools = 64

// KueueRequests is what Kueue's pod asks of the system pool.
var KueueRequests = pools.Resources{MilliCPU: 200, MemoryMiB: 512}

// Kueue is how a stack with queue: kueue shares its GPUs. The guarantees are in the namespaces.
type Kueue struct {
	Image      string // empty when the cluster has a Kueue of its own
	SharedGPUs int    // on an existing cluster, whose size is unknown
}

func (r *resolver) resolveGuarantee(namespace *Namespace, keyPrefix string, given map[string]int) {
	key, total := keyPrefix+"gpuGuarantee", 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] == 0 && r.Pools.LeavesOut(name) {
			continue
		}
		// A number alone arrives under the name *, and is for the default pool.
		if pool := r.Pools.Find(r.Report, key+"."+name, strings.TrimSuffix(name, "*")); pool != nil && given[name] > 0 {
			if namespace.Guarantee == nil {
				namespace.Guarantee = map[string]int{}
			}
			namespace.Guarantee[pool.Name], total = namespace.Guarantee[pool.Name]+given[name], total+given[name]
		}
	}
	if total > namespace.GPUQuota && !r.Failed(keyPrefix+"gpuQuota") && r.Pools.IsComplete() {
		r.Fail(key, "%d is more than the %d that the namespace may use at all; lower it, or raise %sgpuQuota", total, namespace.GPUQuota, keyPrefix)
	}
}

func guaranteeKey(namespace Namespace) string {
	if team, isTeam := strings.CutPrefix(namespace.Key, "team-"); isTeam {
		return "teams." + team + ".gpuGuarantee"
	}
	return "gpuGuarantee"
}

// resolveQueue returns nil for the built-in queue.
func (r *resolver) resolveQueue(queue string, namespaces []Namespace) *Kueue {
	needsKueue := "queue"
	if i := slices.IndexFunc(namespaces, func(n Namespace) bool { return len(n.Guarantee) > 0 }); i >= 0 {
		needsKueue = guaranteeKey(namespaces[i])
	}
	switch {
	case needsKueue == "queue" && queue != "kueue":
		return nil
	case queue == "builtin":
		r.Fail("queue", "is builtin, which has no guarantees, but %s is set; remove either", needsKueue)
	case !r.HasOperator:
		r.Fail(needsKueue, "needs the operator, which keeps Kueue's queues; leave tuning.enabled on and, on an existing cluster, set tuning.imageRepository")
	case len(r.Pools.All) > maxKueuePools:
		r.Fail("pools", "makes %d pools, but Kueue takes at most %d", len(r.Pools.All), maxKueuePools)
	}
	check.Image(r.Report, "tuning.kueueImage", r.KueueImage)
	kueue := &Kueue{Image: cmp.Or(r.KueueImage, DefaultKueueImage)}
	for _, pool := range r.Pools.All {
		if total := r.checkGuaranteesFit(pool, namespaces); pool.MaxNodes*pool.UnitsPerNode == 0 {
			kueue.SharedGPUs = total
		}
	}
	if r.Google == nil {
		for _, namespace := range namespaces {
			kueue.SharedGPUs = max(kueue.SharedGPUs, namespace.GPUQuota)
		}
		if r.ClusterHasKueue {
			kueue.Image = ""
		}
	}
	return kueue
}

// checkGuaranteesFit returns the GPUs that are guaranteed in a pool.
// It counts the stack's Deployments as a guarantee of the main namespace, whether or not it has one.
func (r *resolver) checkGuaranteesFit(pool pools.Pool, namespaces []Namespace) int {
	total, lastKey := 0, ""
	var parts []string
	for i, namespace := range namespaces {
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
	if size := pool.MaxNodes * pool.UnitsPerNode; size > 0 && total > size && lastKey != "" {
		r.Fail(lastKey, "makes %s guaranteed in pool %s, which has %d at its maxNodes: %s; lower one, or raise %s",
			words.Plural(total, "GPU"), pool.Name, size, strings.Join(parts, ", "), pools.Key(pool.Name, "maxNodes"))
	}
	return total
}
