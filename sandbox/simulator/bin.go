package simulator

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// bin is a node, real or planned, and what is left of it.
type bin struct {
	node *corev1.Node
	free corev1.ResourceList
	busy bool
}

// newBin counts GKE's DaemonSets, whether or not their pods exist yet.
func newBin(node *corev1.Node) *bin {
	b := &bin{node: node, free: node.Status.Allocatable.DeepCopy()}
	for _, pod := range daemonsOf(node) {
		b.take(requestsOf(pod))
	}
	b.busy = false
	return b
}

// misfit says, as the scheduler would, why the pod can't go on the node; "" if it can.
func (b *bin) misfit(pod *corev1.Pod, requests corev1.ResourceList) string {
	if selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(b.node); !selected {
		return "didn't match Pod's node affinity/selector"
	}
	taint, repelled := schedulinghelper.FindMatchingUntoleratedTaint(klog.Background(), b.node.Spec.Taints, pod.Spec.Tolerations, lastingTaint, false)
	if repelled {
		return "had untolerated taint " + taint.Key
	}
	var lacking []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if amount := requests[name]; amount.Cmp(b.free[name]) > 0 {
			lacking = append(lacking, "Insufficient "+string(name))
		}
	}
	return strings.Join(lacking, ", ")
}

// lastingTaint leaves out the taints of a node that is starting, or each would be followed by another.
func lastingTaint(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != corev1.TaintNodeNotReady && !isStartupTaint(*taint)
}

func (b *bin) take(requests corev1.ResourceList) {
	b.busy = true
	for name, amount := range requests {
		left := b.free[name]
		left.Sub(amount)
		b.free[name] = left
	}
}

func (b *bin) overfull() bool { return b.free.Cpu().Sign() < 0 || b.free.Memory().Sign() < 0 }

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}
