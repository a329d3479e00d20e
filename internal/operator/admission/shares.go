package admission

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/internal/operator/job"
)

// Kueue gives this label to the pods of the Jobs that it has admitted.
const admittedLabel = job.KueueGroup + "/local-queue-name"

// mostGPUs stands for no limit.
const mostGPUs = 1_000_000

// Shares is what Kueue may hand out now. It leaves out the GPUs that Kueue does not manage: those of served models, and
// of any other pod that is not a Job's. Kueue would otherwise admit Jobs whose pods get no GPU.
type Shares struct {
	// Unowned is, by pool, what no namespace is guaranteed.
	Unowned    map[string]int
	Namespaces map[string]Share
}

// Share is one namespace's part.
type Share struct {
	Most       int            // over all pools
	Guaranteed map[string]int // by pool
}

// Shares returns those of the latest plan. It is nil before the first, and without Kueue.
func (q *Queue) Shares() *Shares {
	q.mutex.RLock()
	defer q.mutex.RUnlock()
	return q.shares
}

func sharesOf(cluster Cluster) *Shares {
	p := cluster.Platform
	if p.Kueue == nil {
		return nil
	}
	cluster.Pods = slices.DeleteFunc(slices.Clone(cluster.Pods), func(pod corev1.Pod) bool {
		return pod.Labels[job.KueueLabel] != "" || pod.Labels[admittedLabel] != ""
	})
	outside := newGPUUsage(cluster, nil)
	shares := &Shares{map[string]int{}, map[string]Share{}}
	for name, quota := range outside.quotas {
		shares.Namespaces[name] = Share{max(min(quota.limit, mostGPUs)-quota.used, 0), map[string]int{}}
	}
	for name, pool := range p.Pools {
		free := cmp.Or(pool.MaxNodes*pool.UnitsPerNode, p.Kueue.SharedGPUs)
		if pool.MaxUnitsPerPod == 1 { // A thinly sliced node runs out of CPU or memory before it runs out of shares.
			free = pool.MaxNodes * (pool.UnitsPerNode / p.Footprint(pool, 1))
		}
		used := map[string]int{}
		for by, gpus := range outside.pools[name].held {
			used[cmp.Or(by.namespace, p.MainNamespace)] += gpus
			free = max(free-gpus, 0)
		}
		// When serving has taken guaranteed GPUs, they are dealt out one at a time, so that all teams lose alike.
		for wanting := slices.Sorted(maps.Keys(p.Namespaces)); len(wanting) > 0; {
			wanting = slices.DeleteFunc(wanting, func(namespace string) bool {
				share := shares.Namespaces[namespace]
				if free == 0 || share.Guaranteed[name] >= min(p.Kueue.Guarantees[namespace][name]-used[namespace], share.Most) {
					return true
				}
				share.Guaranteed[name]++
				free--
				return false
			})
		}
		shares.Unowned[name] = free
	}
	return shares
}
