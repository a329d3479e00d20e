package simulator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/cloud"
)

// defaultIdle stands for GKE's ten minutes. A node takes its finished pods with it, so this
// leaves time to look at them.
const defaultIdle = time.Minute

// autoscaler decides as GKE's does: only a pod that can't be scheduled adds a node, so a pool
// does not grow to its minimum by itself. It removes empty nodes only.
type autoscaler struct {
	lastBusy map[string]time.Time
}

type decision struct {
	add, remove []*corev1.Node
	// stuck holds the pods that get no node.
	stuck map[*corev1.Pod]refusal
}

// refusal is the event that GKE would put on a pod.
type refusal struct{ reason, message string }

func (a *autoscaler) decide(now time.Time, pools []Pool, faults cloud.Faults, nodes []*corev1.Node, pods []*corev1.Pod) decision {
	d := decision{stuck: map[*corev1.Pod]refusal{}}
	bins := d.keepCurrent(pools, nodes)
	byNode := map[string]*bin{}
	for _, b := range bins {
		byNode[b.node.Name] = b
	}
	var pending []*corev1.Pod
	for _, pod := range pods {
		if b := byNode[pod.Spec.NodeName]; b != nil && needsNode(pod) {
			b.take(requestsOf(pod))
		} else if unschedulable(pod) && !isDaemon(pod) {
			pending = append(pending, pod)
		}
	}
	for _, pod := range pending {
		requests := requestsOf(pod)
		if i := slices.IndexFunc(bins, func(b *bin) bool { return b.misfit(pod, requests) == "" }); i >= 0 {
			bins[i].take(requests)
		} else if b, why := grow(pools, faults, bins, pod); b != nil {
			b.take(requests)
			bins, d.add = append(bins, b), append(d.add, b.node)
		} else {
			d.stuck[pod] = why
		}
	}
	d.remove = append(d.remove, a.idle(now, cmp.Or(time.Duration(faults.IdleSeconds)*time.Second, defaultIdle), pools, bins)...)
	return d
}

// keepCurrent removes the nodes of pools that are gone, and recreates those of pools that were edited.
func (d *decision) keepCurrent(pools []Pool, nodes []*corev1.Node) (bins []*bin) {
	for _, node := range nodes {
		name, zone := node.Labels[PoolLabel], node.Labels[corev1.LabelTopologyZone]
		i := slices.IndexFunc(pools, func(p Pool) bool { return p.Name == name })
		switch {
		case name == "":
			bins = append(bins, newBin(node))
		case i < 0 || !slices.Contains(pools[i].Zones, zone) || node.Annotations[drainingAnnotation] != "":
			d.remove = append(d.remove, node)
		case node.Annotations[configAnnotation] != pools[i].configHash():
			successor := pools[i].Node(zone)
			bins, d.add, d.remove = append(bins, newBin(successor)), append(d.add, successor), append(d.remove, node)
		default:
			bins = append(bins, newBin(node))
		}
	}
	return bins
}

// grow plans a node for the pod, in the emptiest zone of the first pool that suits it.
func grow(pools []Pool, faults cloud.Faults, bins []*bin, pod *corev1.Pod) (*bin, refusal) {
	var causes []string
	outOfStock := false
	for _, pool := range pools {
		zones := slices.Clone(pool.Zones)
		slices.SortStableFunc(zones, func(a, b string) int { return count(bins, pool, a) - count(bins, pool, b) })
		for _, zone := range zones {
			b := newBin(pool.Node(zone))
			switch cause := b.misfit(pod, requestsOf(pod)); {
			case cause != "":
				causes = append(causes, pool.Name+": "+cause)
			case pool.Status != "":
				causes = append(causes, pool.Name+": not ready for scale-up")
			case count(bins, pool, "") >= pool.Max:
				causes = append(causes, pool.Name+": max node group size reached")
			case slices.Contains(faults.PoolStaysEmpty, pool.GPUType):
				outOfStock = true
			default:
				return b, refusal{}
			}
		}
	}
	if outOfStock {
		return nil, refusal{"FailedScaleUp", "node scale up failed: GCE out of resources"}
	}
	return nil, refusal{"NotTriggerScaleUp", "pod didn't trigger scale-up: " + cmp.Or(strings.Join(slices.Compact(causes), "; "), "there is no pool")}
}

func (a *autoscaler) idle(now time.Time, patience time.Duration, pools []Pool, bins []*bin) (remove []*corev1.Node) {
	lastBusy := map[string]time.Time{}
	for _, pool := range pools {
		spare := count(bins, pool, "") - pool.Min
		for _, b := range bins {
			if b.node.Labels[PoolLabel] != pool.Name {
				continue
			}
			since, seen := a.lastBusy[b.node.Name]
			if b.busy || !seen {
				since = now
			}
			lastBusy[b.node.Name] = since
			if spare > 0 && pool.Status == "" && now.Sub(since) >= patience {
				remove, spare = append(remove, b.node), spare-1
			}
		}
	}
	a.lastBusy = lastBusy
	return remove
}

// count is the number of the pool's nodes in a zone or, given "", in all.
func count(bins []*bin, pool Pool, zone string) (n int) {
	for _, b := range bins {
		if b.node.Labels[PoolLabel] == pool.Name && (zone == "" || b.node.Labels[corev1.LabelTopologyZone] == zone) {
			n++
		}
	}
	return n
}

func needsNode(pod *corev1.Pod) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !finished && !isDaemon(pod)
}

func isDaemon(pod *corev1.Pod) bool {
	return len(pod.OwnerReferences) > 0 && pod.OwnerReferences[0].Kind == "DaemonSet"
}

func unschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}
