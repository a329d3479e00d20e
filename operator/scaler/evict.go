package scaler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/operator/attempt"
	"gke-gpu-platform/operator/job"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/queue"
	"gke-gpu-platform/operator/serving"
)

// The scheduler may take ten seconds to try a pod again, so a GPU that has just been freed is not yet known to be too little.
const quietTime = 12 * time.Second

// The GPU Pod may take a GPU that has just been freed. It is meant to end within seconds, so it gets this long to start.
const gpuPodTime = 5 * time.Minute

// makeRoom evicts other work for a replica that the model lacks, once no node will come. A model's pods don't let the
// scheduler do that: it would evict at once, also where the pool could grow, and also for the extra pod of a rollout.
func (s *Scaler) makeRoom(ctx context.Context, model serving.Model, now time.Time) error {
	var pods corev1.PodList
	if err := s.Client.List(ctx, &pods, s.partsOf(model)...); err != nil {
		return err
	}
	// One pod that waits in each pool: the model's own, under "", and the fallbacks.
	waiting, placed := map[string]*corev1.Pod{}, 0
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.DeletionTimestamp == nil && attempt.Live(pod, now) && pod.Spec.NodeName != "" {
			placed++
		} else if pod.DeletionTimestamp == nil && pod.Spec.NodeName == "" {
			waiting[pod.Labels[platform.StandbyLabel]] = pod
		}
	}
	name := model.Deployment.Name
	if len(waiting) == 0 || placed >= model.Replicas() {
		delete(s.quietSince, name)
		return nil
	}
	var stuck []*corev1.Pod
	for _, pool := range slices.Sorted(maps.Keys(waiting)) {
		if getsNone, err := s.getsNoNode(ctx, waiting[pool], now); !getsNone || err != nil {
			return err
		}
		stuck = append(stuck, waiting[pool])
	}
	return s.evictFor(ctx, name, stuck, now)
}

// evictFor frees GPUs for the first of the Deployment's stuck pods for which any can be freed.
func (s *Scaler) evictFor(ctx context.Context, name string, stuck []*corev1.Pod, now time.Time) error {
	var pods corev1.PodList
	// This lists the pods of all the stack's namespaces.
	if err := s.Client.List(ctx, &pods, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	freesAGPUSoon := func(pod corev1.Pod) bool {
		isStartingGPUPod := isTheStacks(&pod) && pod.Labels[platform.AppLabel] == platform.GPUPodApp &&
			pod.Status.Phase == corev1.PodPending && now.Sub(pod.CreationTimestamp.Time) < gpuPodTime
		return (pod.DeletionTimestamp != nil || isStartingGPUPod) && pod.Spec.NodeName != "" && attempt.Live(&pod, now) && queue.GPUsOf(&pod) > 0 &&
			slices.ContainsFunc(stuck, func(waiting *corev1.Pod) bool {
				return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(waiting.Spec.NodeSelector))
			})
	}
	if s.quietSince[name].IsZero() || slices.ContainsFunc(pods.Items, freesAGPUSoon) {
		s.quietSince[name] = now
	}
	if now.Sub(s.quietSince[name]) < quietTime {
		return nil
	}
	s.quietSince[name] = now
	var chosen []*corev1.Pod
	var err error
	for i := 0; i < len(stuck) && chosen == nil && err == nil; i++ {
		var nodes corev1.NodeList
		err = s.Live.List(ctx, &nodes, client.MatchingLabels(stuck[i].Spec.NodeSelector))
		chosen = victims(nodes.Items, pods.Items, queue.GPUsOf(stuck[i]), now)
	}
	for _, victim := range chosen {
		slog.Info("evicting a pod for a model", "deployment", name, "namespace", victim.Namespace, "pod", victim.Name)
		s.Events.Eventf(victim, nil, corev1.EventTypeWarning, "Preempted", "Evict", "A served model needs its GPUs, and the pool can't grow.")
		err = errors.Join(err, client.IgnoreNotFound(s.Client.Delete(ctx, victim.DeepCopy(), client.Preconditions{UID: &victim.UID})))
	}
	return err
}

// victims chooses the pods of one node whose going frees that many GPUs. Runs go before other pods, since they
// resume from a checkpoint, and younger ones before older.
func victims(nodes []corev1.Node, pods []corev1.Pod, gpus int, now time.Time) (best []*corev1.Pod) {
	harm := func(pod *corev1.Pod) int {
		if pod.Labels[job.RunLabel] != "" {
			return 1
		}
		return 100
	}
	sooner := func(a, b *corev1.Pod) int {
		return cmp.Or(harm(a)-harm(b), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	}
	onNode := map[string][]*corev1.Pod{}
	for i := range pods {
		if pod := &pods[i]; attempt.Live(pod, now) && queue.GPUsOf(pod) > 0 {
			onNode[pod.Spec.NodeName] = append(onNode[pod.Spec.NodeName], pod)
		}
	}
	leastHarm := 0
	for _, node := range nodes {
		free := int(node.Status.Allocatable.Name(platform.GPU, "").Value())
		for _, pod := range onNode[node.Name] {
			free -= queue.GPUsOf(pod)
		}
		var chosen []*corev1.Pod
		total := 0
		for _, pod := range slices.SortedFunc(slices.Values(onNode[node.Name]), sooner) {
			if free < gpus && !isTheStacks(pod) {
				chosen, total, free = append(chosen, pod), total+harm(pod), free+queue.GPUsOf(pod)
			}
		}
		if usable := free >= gpus && !node.Spec.Unschedulable && chosen != nil; usable && (best == nil || cmp.Or(total-leastHarm, sooner(chosen[0], best[0])) < 0) {
			best, leastHarm = chosen, total
		}
	}
	return best
}

// isTheStacks goes by the priority, which unlike a label a team can't give its pods.
func isTheStacks(pod *corev1.Pod) bool {
	return pod.Spec.Priority != nil && *pod.Spec.Priority >= platform.ServingPriority
}
