package simulator

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// agent is one of GKE's own workloads, with its requests. Google publishes none: they come from
// public listings of real nodes, up to GKE 1.36, and share nothing with the program's catalog.
type agent struct {
	name                string
	milliCPU, memoryMiB int64
}

// Each group of agents is one pod with a container for each. That requests as much as GKE does, in far fewer pods.
var (
	daemonSets = []*appsv1.DaemonSet{
		daemonSet("gke-node-agents", nil,
			agent{"anetd", 205, 200}, // No listing shows its memory.
			agent{"fluentbit-gke", 105, 230}, agent{"gke-metadata-server", 100, 100}, agent{"node-local-dns", 30, 50},
			agent{"gke-metrics-agent", 21, 145}, agent{"gcsfusecsi-node", 15, 20}, agent{"pdcsi-node", 10, 20},
			agent{"netd", 8, 65}, agent{"collector", 5, 35}),
		daemonSet("gke-gpu-agents", map[string]string{gke + "gpu": "true"},
			agent{"nvidia-gpu-device-plugin", 150, 80},
			agent{"dcgm-exporter", 100, 350}), // No listing shows its memory.
	}
	clusterServices = systemPod("gke-cluster-services", "system-cluster-critical",
		// A cluster of more than one node has two of these.
		agent{"kube-dns-1", 265, 140}, agent{"kube-dns-2", 265, 140},
		agent{"metrics-server", 48, 105}, agent{"kube-dns-autoscaler", 20, 10}, agent{"konnectivity-agent", 15, 60},
		agent{"konnectivity-agent-autoscaler", 10, 10}, agent{"l7-default-backend", 10, 20},
		agent{"event-exporter-gke", 3, 100}, agent{"gmp-operator", 1, 16})
)

// startupTaint keeps other pods off a new node until GKE's have their room, as Dataplane V2's does.
var startupTaint = corev1.Taint{Key: "node.cilium.io/agent-not-ready", Value: "true", Effect: corev1.TaintEffectNoSchedule}

func systemPod(name, priorityClass string, agents ...agent) corev1.PodTemplateSpec {
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"k8s-app": name}},
		Spec:       corev1.PodSpec{PriorityClassName: priorityClass, AutomountServiceAccountToken: new(false)},
	}
	for _, a := range agents {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: a.name, Image: "gke.invalid/stand-in",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(a.milliCPU, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(a.memoryMiB<<20, resource.BinarySI),
			}},
		})
	}
	return pod
}

func daemonSet(name string, nodeSelector map[string]string, agents ...agent) *appsv1.DaemonSet {
	pod := systemPod(name, "system-node-critical", agents...)
	pod.Spec.NodeSelector, pod.Spec.Tolerations = nodeSelector, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
	}
}

// InstallSystemPods gives a new cluster the workloads that GKE runs on every one.
func InstallSystemPods(ctx context.Context, client kubernetes.Interface) error {
	for _, set := range daemonSets {
		if _, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Create(ctx, set, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	_, err := client.AppsV1().Deployments(metav1.NamespaceSystem).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: clusterServices.Labels["k8s-app"]},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: clusterServices.Labels}, Template: clusterServices},
	}, metav1.CreateOptions{})
	return err
}

// daemonsOf returns the pods that GKE's DaemonSets put on a node; none if it is not in a pool.
func daemonsOf(node *corev1.Node) (pods []*corev1.Pod) {
	for _, set := range daemonSets {
		if node.Labels[PoolLabel] != "" && runsOn(set, node) {
			pods = append(pods, &corev1.Pod{Spec: set.Spec.Template.Spec})
		}
	}
	return pods
}

func runsOn(set *appsv1.DaemonSet, node *corev1.Node) bool {
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: set.Spec.Template.Spec}).Match(node)
	return selected
}

// Starting reports whether a node still waits for GKE's pods.
func Starting(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isStartupTaint) }

func isStartupTaint(taint corev1.Taint) bool { return taint.Key == startupTaint.Key }

// finishStarting opens a node to other pods once the scheduler has bound GKE's to it.
func (s *simulator) finishStarting(ctx context.Context, node *corev1.Node, pods []*corev1.Pod) error {
	awaited := slices.ContainsFunc(daemonSets, func(set *appsv1.DaemonSet) bool {
		return runsOn(set, node) && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			owner := metav1.GetControllerOfNoCopy(pod)
			return pod.Spec.NodeName == node.Name && owner != nil && owner.Name == set.Name
		})
	})
	// Do not wait on a machine that is too small for GKE's pods, where they would never be scheduled.
	if awaited && !newNodeSpace(node).overfull() {
		return nil
	}
	node = node.DeepCopy()
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isStartupTaint)
	_, err := s.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) {
		return nil // The next round has the node as it is now.
	}
	return err
}
