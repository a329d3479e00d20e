package queue

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/attempt"
	"gke-gpu-platform/operator/job"
	"gke-gpu-platform/operator/platform"
)

const deployments = "the stack's Deployments"

// ledger is who holds which GPUs, for the length of one plan.
type ledger struct {
	platform       *platform.Platform
	quotas         map[string]*quota
	pools          map[string]*pool
	unsharedClaims map[string]bool
}

type quota struct {
	line
	limit, used int
}

type pool struct {
	line
	nodes nodes
}

// holding is some pods of one size.
type holding struct {
	holder
	pool            string
	gpus, footprint int
	pods            int
}

func newLedger(cluster Cluster, holders []*v1.ModelTuning) *ledger {
	l := &ledger{cluster.Platform, map[string]*quota{}, map[string]*pool{}, map[string]bool{}}
	for name := range l.platform.Namespaces {
		l.quotas[name] = &quota{limit: math.MaxInt}
	}
	for name, definition := range l.platform.Pools {
		l.pools[name] = &pool{nodes: emptyNodes(definition)}
	}
	for _, q := range cluster.Quotas {
		if limit, set := q.Spec.Hard["requests."+platform.GPU]; set && q.Name == platform.QuotaName {
			l.quotas[q.Namespace].limit = int(limit.Value())
		}
	}
	for _, claim := range cluster.Claims {
		if claim.Name == platform.ClaimName {
			l.unsharedClaims[claim.Namespace] = !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
		}
	}

	holdings := make([]holding, 0, len(holders))
	counted := make(map[string]bool, len(holders))
	for _, run := range holders {
		holdings = append(holdings, l.holdingOf(run))
		counted[string(run.UID)] = true
	}
	nodeLabels := make(map[string]labels.Set, len(cluster.Nodes))
	for i := range cluster.Nodes {
		nodeLabels[cluster.Nodes[i].Name] = cluster.Nodes[i].Labels
	}
	for i := range cluster.Pods {
		if pod := &cluster.Pods[i]; !counted[pod.Labels[job.RunLabel]] && attempt.Live(pod, cluster.Now) {
			holdings = append(holdings, l.holdingOfPod(pod, nodeLabels))
		}
	}
	// Largest first, so that the packing does not depend on the order of the lists.
	slices.SortFunc(holdings, func(a, b holding) int { return b.footprint - a.footprint })
	for _, h := range holdings {
		l.take(h)
	}
	l.reserve(holdings)
	return l
}

func (l *ledger) holdingOf(run *v1.ModelTuning) holding {
	gpus := int(run.Spec.GPUs)
	footprint := l.platform.Footprint(l.platform.Pools[run.Spec.Pool], gpus)
	return holding{holder{run.Namespace, run.Name}, run.Spec.Pool, gpus, footprint, int(run.Spec.Nodes)}
}

func (l *ledger) holdingOfPod(pod *corev1.Pod, nodeLabels map[string]labels.Set) holding {
	h := holding{holder: holder{pod.Namespace, cmp.Or(pod.Annotations[job.RunAnnotation], "pod/"+pod.Name)}, gpus: gpusOf(pod), pods: 1}
	h.footprint = h.gpus
	if pod.Labels[platform.ReservedLabel] != "" {
		h.name = deployments
	}
	// Until it has a node, a pod that selects no one pool could land anywhere, and counts against the quota alone.
	node, bound := nodeLabels[pod.Spec.NodeName]
	matches := 0
	for name, definition := range l.platform.Pools {
		if bound && labels.ValidatedSetSelector(definition.NodeSelector).Matches(node) ||
			!bound && labels.ValidatedSetSelector(pod.Spec.NodeSelector).Matches(labels.Set(definition.NodeSelector)) {
			h.pool = name
			matches++
		}
	}
	if matches != 1 {
		h.pool = ""
	}
	return h
}

func (l *ledger) take(h holding) {
	if h.gpus == 0 {
		return
	}
	l.quotas[h.namespace].take(h.holder, h.gpus*h.pods)
	if p := l.pools[h.pool]; p != nil {
		p.hold(h.holder, h.gpus*h.pods)
		p.nodes.place(h.footprint, h.pods)
	}
}

func (q *quota) take(by holder, gpus int) {
	q.used += gpus
	q.hold(by, gpus)
}

// reserve tops up what the Deployments hold to what they need, as between pods in a rollout.
func (l *ledger) reserve(holdings []holding) {
	for name, q := range l.quotas {
		by := holder{name, deployments}
		q.take(by, max(l.platform.Namespaces[name].ReservedGPUs-q.held[by], 0))
	}
	for name, p := range l.pools {
		missing, absent := l.platform.Pools[name].ReservedGPUs, l.platform.Replicas(name)
		for _, h := range holdings {
			if h.pool != name || h.name != deployments {
				continue
			}
			missing -= h.gpus
			if i := slices.Index(absent, h.gpus); i >= 0 {
				absent = slices.Delete(absent, i, i+1)
			}
		}
		p.hold(holder{name: deployments}, max(missing, 0))
		// In a rollout, old pods of another size may hold a part of what the absent replicas need.
		for _, gpus := range absent {
			if missing > 0 {
				p.nodes.place(min(gpus, missing), 1)
				missing -= gpus
			}
		}
	}
}

// gpusOf is what the quota charges for a pod. A sidecar is an init container that keeps running,
// beside the later init containers and then beside the containers.
func gpusOf(pod *corev1.Pod) int {
	of := func(c *corev1.Container) int { return int(c.Resources.Limits.Name(platform.GPU, "").Value()) }
	var running, peak int
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			running += of(container)
		} else {
			peak = max(peak, running+of(container))
		}
	}
	for i := range pod.Spec.Containers {
		running += of(&pod.Spec.Containers[i])
	}
	return max(running, peak)
}
