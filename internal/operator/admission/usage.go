package admission

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

// stackDeployments is the name under which messages list the GPUs of the stack's own workloads.
const stackDeployments = "the stack's Deployments"

// gpuUsage records who holds the GPUs of each namespace's quota and of each pool. Every plan builds a new one.
type gpuUsage struct {
	platform       *contract.Platform
	strictOrder    bool
	quotas         map[string]*quota
	pools          map[string]*pool
	unsharedClaims map[string]bool
}

type quota struct {
	waitList
	limit, used int
}

type pool struct {
	waitList
	nodes nodes
}

// allocation is the GPUs of some pods of one size. Each pod counts as gpus against the quota, and takes up footprint
// GPUs of its node (see Platform.Footprint).
type allocation struct {
	holder
	pool            string
	gpus, footprint int
	pods            int
	outsideQuota    bool
}

func newGPUUsage(cluster Cluster, holders []*v1.ModelTuning) *gpuUsage {
	u := &gpuUsage{cluster.Platform, cluster.StrictOrder, map[string]*quota{}, map[string]*pool{}, map[string]bool{}}
	for name := range u.platform.Namespaces {
		u.quotas[name] = &quota{limit: math.MaxInt}
	}
	for name, definition := range u.platform.Pools {
		u.pools[name] = &pool{nodes: emptyNodes(definition)}
	}
	for _, q := range cluster.Quotas {
		if limit, set := q.Spec.Hard["requests."+contract.GPUResource]; set && q.Name == contract.QuotaName {
			u.quotas[q.Namespace].limit = int(limit.Value())
		}
	}
	for _, claim := range cluster.Claims {
		if claim.Name == contract.ClaimName {
			u.unsharedClaims[claim.Namespace] = !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
		}
	}

	allocations := make([]allocation, 0, len(holders))
	counted := make(map[string]bool, len(holders))
	for _, run := range holders {
		allocations = append(allocations, u.allocationOf(run))
		counted[string(run.UID)] = true
	}
	nodeLabels := make(map[string]labels.Set, len(cluster.Nodes))
	for i := range cluster.Nodes {
		nodeLabels[cluster.Nodes[i].Name] = cluster.Nodes[i].Labels
	}
	for i := range cluster.Pods {
		if pod := &cluster.Pods[i]; !counted[pod.Labels[contract.RunLabel]] && attempt.Live(pod, cluster.Now) {
			allocations = append(allocations, u.allocationOfPod(pod, nodeLabels))
		}
	}
	// Largest first, so that the packing does not depend on the order of the lists.
	slices.SortFunc(allocations, func(a, b allocation) int { return b.footprint - a.footprint })
	for _, a := range allocations {
		u.take(a)
	}
	u.reserveForDeployments(allocations)
	return u
}

func (u *gpuUsage) allocationOf(run *v1.ModelTuning) allocation {
	gpus := int(run.Spec.GPUs)
	footprint := u.platform.Footprint(u.platform.Pools[run.CurrentPool()], gpus)
	return allocation{holder: holder{run.Namespace, run.Name}, pool: run.CurrentPool(), gpus: gpus, footprint: footprint, pods: int(run.Spec.Nodes)}
}

func (u *gpuUsage) allocationOfPod(pod *corev1.Pod, nodeLabels map[string]labels.Set) allocation {
	a := allocation{holder: holder{pod.Namespace, cmp.Or(pod.Annotations[job.RunAnnotation], "pod/"+pod.Name)}, gpus: kube.GPUsOf(pod), pods: 1}
	a.footprint = a.gpus
	if pod.Labels[contract.ReservedLabel] != "" {
		a.name = stackDeployments
	}
	if isStandby(pod) {
		a.name, a.outsideQuota = "a served model", true
	}
	// A pod with no node yet counts against a pool only if its selector matches just that one. It always uses quota.
	node, bound := nodeLabels[pod.Spec.NodeName]
	matches := 0
	for name, definition := range u.platform.Pools {
		if bound && labels.ValidatedSetSelector(definition.NodeSelector).Matches(node) ||
			!bound && labels.ValidatedSetSelector(pod.Spec.NodeSelector).Matches(labels.Set(definition.NodeSelector)) {
			a.pool = name
			matches++
		}
	}
	if matches != 1 {
		a.pool = ""
	}
	return a
}

func (u *gpuUsage) take(a allocation) {
	if a.gpus == 0 {
		return
	}
	if !a.outsideQuota {
		u.quotas[a.namespace].take(a.holder, a.gpus*a.pods)
	}
	if p := u.pools[a.pool]; p != nil {
		p.hold(a.holder, a.gpus*a.pods)
		p.nodes.place(a.footprint, a.pods)
	}
}

func (q *quota) take(by holder, gpus int) {
	q.used += gpus
	q.hold(by, gpus)
}

// reserveForDeployments holds GPUs for the replicas that have no pod at the moment, as during a rollout.
func (u *gpuUsage) reserveForDeployments(allocations []allocation) {
	for name, q := range u.quotas {
		by := holder{name, stackDeployments}
		q.take(by, max(u.platform.Namespaces[name].ReservedGPUs-q.held[by], 0))
	}
	for name, p := range u.pools {
		missing, absent := u.platform.Pools[name].ReservedGPUs, u.platform.Replicas(name)
		for _, a := range allocations {
			if a.pool != name || a.name != stackDeployments {
				continue
			}
			missing -= a.gpus
			if i := slices.Index(absent, a.gpus); i >= 0 {
				absent = slices.Delete(absent, i, i+1)
			}
		}
		p.hold(holder{name: stackDeployments}, max(missing, 0))
		// In a rollout, old pods of another size may hold a part of what the absent replicas need.
		for _, gpus := range absent {
			if missing > 0 {
				p.nodes.place(min(gpus, missing), 1)
				missing -= gpus
			}
		}
	}
}

// isStandby reports whether the pod is a model's in a fallback pool. It uses no quota: the pod that it stands in for holds that.
func isStandby(pod *corev1.Pod) bool {
	return pod.Labels[contract.StandbyLabel] != "" && kube.IsTheStacks(pod)
}

// Held is the GPUs that a cluster's pods and the stack's Deployments hold.
type Held struct{ usage *gpuUsage }

// HeldByPods counts no run but by its pods.
func (c Cluster) HeldByPods() Held {
	c.Platform = c.withAwakeReplicas()
	return Held{newGPUUsage(c, nil)}
}

// OfQuota returns a namespace's quota, and how much of it is held.
func (h Held) OfQuota(namespace string) (limit, used int) {
	return h.usage.quotas[namespace].limit, h.usage.quotas[namespace].used
}

// OfPool returns what each namespace holds of a pool.
func (h Held) OfPool(name string) map[string]int {
	used := map[string]int{}
	for by, gpus := range h.usage.pools[name].held {
		used[cmp.Or(by.namespace, h.usage.platform.MainNamespace)] += gpus
	}
	return used
}
