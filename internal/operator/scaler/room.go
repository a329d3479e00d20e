package scaler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/admission"
)

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// occupant is a pod that takes room on a node.
type occupant struct {
	pod *corev1.Pod
	run *v1.ModelTuning // nil unless the pod is of a run's current attempt
	// managed is true in the stack's namespaces. Pods elsewhere are not the stack's to stop.
	managed bool
}

// mayGo follows the cluster autoscaler: a pod stays if nothing would make it again, or if its owner says so.
func (o occupant) mayGo() bool {
	if o.run != nil {
		return true
	}
	if !o.managed || kube.IsTheStacks(o.pod) {
		return false
	}
	if said, says := o.pod.Annotations[safeToEvict]; says {
		return said == "true"
	}
	controller := metav1.GetControllerOfNoCopy(o.pod)
	return controller != nil && controller.Kind != "DaemonSet"
}

func (o occupant) standing() admission.EvictionOrder {
	if o.run != nil {
		return admission.EvictionOrderOfRun(o.run)
	}
	return admission.EvictionOrderOfPod(&o.pod.ObjectMeta)
}

// site is a node with every pod that is on it.
type site struct {
	node      *corev1.Node
	occupants []occupant
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *apiresource.NewQuantity(1, apiresource.DecimalSI)
	return requests
}

func (s site) fits(pod *corev1.Pod, going []occupant) bool {
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	if _, repelled := schedulinghelper.FindMatchingUntoleratedTaint(klog.Background(), s.node.Spec.Taints, pod.Spec.Tolerations, repels, false); repelled || s.node.Spec.Unschedulable {
		return false
	}
	needed := requestsOf(pod)
	for _, other := range s.occupants {
		if slices.Contains(going, other) {
			continue
		}
		for name, amount := range requestsOf(other.pod) {
			if sum, isNeeded := needed[name]; isNeeded {
				sum.Add(amount)
				needed[name] = sum
			}
		}
	}
	for name, amount := range needed {
		if amount.Cmp(s.node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// victims chooses the pods of one node whose going lets the pod fit there. Of the nodes, it takes the one whose best
// victim has the least right to stay. If the pod fits a node as it is, room is not what it lacks, and nothing is chosen.
func victims(sites []site, pod *corev1.Pod) (best []occupant) {
	last := func(going []occupant) admission.EvictionOrder { return going[len(going)-1].standing() }
	for _, s := range sites {
		if s.fits(pod, nil) {
			return nil
		}
		candidates := slices.DeleteFunc(slices.Clone(s.occupants), func(o occupant) bool { return !o.mayGo() })
		going := admission.Victims(candidates, occupant.standing, func(going []occupant) bool { return s.fits(pod, going) })
		if len(going) > 0 && (best == nil || cmp.Or(last(going).Compare(last(best)), len(going)-len(best)) < 0) {
			best = going
		}
	}
	return best
}

// holders names the pods that have GPUs and may not be stopped, as NAMESPACE/NAME.
func holders(sites []site) (names []string) {
	for _, s := range sites {
		for _, o := range s.occupants {
			if !o.mayGo() && kube.GPUsOf(o.pod) > 0 {
				names = append(names, o.pod.Namespace+"/"+o.pod.Name)
			}
		}
	}
	return names
}
