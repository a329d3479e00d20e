package scaler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

// The scheduler may take ten seconds to try a pod again, so a GPU that has just been freed is not yet known to be too little.
const quietTime = 12 * time.Second

// The GPU Pod may take a GPU that has just been freed. It is meant to end within seconds, so it gets this long to start.
const gpuPodTime = 5 * time.Minute

// shortage is the time during which a model lacks a replica.
type shortage struct {
	placed     int       // the replicas that have a node
	quietSince time.Time // since when no GPU has been about to be freed
	// evictions counts those that have not ended the shortage. The scheduler may know of an obstacle that is not seen here,
	// such as a volume in another zone, so after three of them each wait is longer than the last.
	evictions int
}

// makeRoom evicts other work for a replica that the model lacks, once no node will come. A model's pods don't let the
// scheduler do that: it would evict at once, also where the pool could grow, and also for the extra pod of a rollout.
func (s *Scaler) makeRoom(ctx context.Context, model kube.Model, now time.Time) error {
	var pods corev1.PodList
	if err := s.client.List(ctx, &pods, s.partsOf(model)...); err != nil {
		return err
	}
	// One pod that waits in each pool: the model's own, under "", and the fallbacks.
	waiting, placed := map[string]*corev1.Pod{}, 0
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.DeletionTimestamp == nil && attempt.Live(pod, now) && pod.Spec.NodeName != "" {
			placed++
		} else if pod.DeletionTimestamp == nil && pod.Spec.NodeName == "" {
			waiting[pod.Labels[contract.StandbyLabel]] = pod
		}
	}
	name := model.Deployment.Name
	// Once a replica has got its node, the evictions have helped.
	if known := s.shortages[name]; known != nil && known.placed != placed {
		delete(s.shortages, name)
	}
	if len(waiting) == 0 || placed >= model.Replicas() {
		delete(s.shortages, name)
		return nil
	}
	var stuck []*corev1.Pod
	for _, pool := range slices.Sorted(maps.Keys(waiting)) {
		if getsNone, err := s.getsNoNode(ctx, waiting[pool], now); !getsNone || err != nil {
			return err
		}
		stuck = append(stuck, waiting[pool])
	}
	if s.shortages[name] == nil {
		s.shortages[name] = &shortage{placed: placed, quietSince: now}
	}
	return s.evictFor(ctx, s.shortages[name], stuck, now)
}

// evictFor frees GPUs for the first of the Deployment's stuck pods for which any can be freed.
func (s *Scaler) evictFor(ctx context.Context, lack *shortage, stuck []*corev1.Pod, now time.Time) error {
	var pods corev1.PodList
	// This lists the pods of all the stack's namespaces.
	if err := s.client.List(ctx, &pods, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	freesAGPUSoon := func(pod corev1.Pod) bool {
		isStartingGPUPod := kube.IsTheStacks(&pod) && pod.Labels[contract.AppLabel] == contract.GPUPodApp &&
			pod.Status.Phase == corev1.PodPending && now.Sub(pod.CreationTimestamp.Time) < gpuPodTime
		return (pod.DeletionTimestamp != nil || isStartingGPUPod) && pod.Spec.NodeName != "" && attempt.Live(&pod, now) && kube.GPUsOf(&pod) > 0 &&
			slices.ContainsFunc(stuck, func(waiting *corev1.Pod) bool {
				return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(waiting.Spec.NodeSelector))
			})
	}
	if slices.ContainsFunc(pods.Items, freesAGPUSoon) {
		lack.quietSince = now
	}
	if now.Sub(lack.quietSince) < quietTime<<min(max(lack.evictions-2, 0)*3, 8) {
		return nil
	}
	lack.quietSince = now
	for _, waiting := range stuck {
		// The cache keeps too little of a pod to say whether it fits.
		var whole corev1.PodList
		err := s.live.List(ctx, &whole, client.InNamespace(waiting.Namespace), client.MatchingFields{"metadata.name": waiting.Name, "spec.nodeName": ""})
		if err != nil || len(whole.Items) == 0 {
			return err
		}
		sites, err := s.sitesFor(ctx, waiting, now)
		if err != nil {
			return err
		}
		if chosen := victims(sites, &whole.Items[0]); chosen != nil {
			lack.evictions++
			return errors.Join(s.noteHolders(ctx, waiting, nil), s.evict(ctx, chosen, waiting))
		}
		if err := s.noteHolders(ctx, waiting, holders(sites)); err != nil {
			return err
		}
	}
	return nil
}

// sitesFor reads the nodes of the pod's pool, with the pods of every namespace that are on them.
func (s *Scaler) sitesFor(ctx context.Context, waiting *corev1.Pod, now time.Time) (sites []site, err error) {
	var nodes corev1.NodeList
	var runs v1.ModelTuningList
	if err := s.live.List(ctx, &nodes, client.MatchingLabels(waiting.Spec.NodeSelector)); err != nil {
		return nil, err
	}
	if err := s.client.List(ctx, &runs, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	runOfJob := map[types.NamespacedName]*v1.ModelTuning{}
	for i := range runs.Items {
		runOfJob[types.NamespacedName{Namespace: runs.Items[i].Namespace, Name: runs.Items[i].Status.Job}] = &runs.Items[i]
	}
	for i := range nodes.Items {
		here := site{node: &nodes.Items[i]}
		if here.node.Status.Allocatable.Name(contract.GPUResource, "").IsZero() {
			continue
		}
		var pods corev1.PodList
		if err := s.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": here.node.Name}); err != nil {
			return nil, err
		}
		for j := range pods.Items {
			o := occupant{pod: &pods.Items[j]}
			_, o.managed = s.platform.Namespaces[o.pod.Namespace]
			if owner := metav1.GetControllerOfNoCopy(o.pod); o.managed && owner != nil && owner.Kind == "Job" {
				o.run = runOfJob[types.NamespacedName{Namespace: o.pod.Namespace, Name: owner.Name}]
			}
			if attempt.Live(o.pod, now) {
				here.occupants = append(here.occupants, o)
			}
		}
		sites = append(sites, here)
	}
	return sites, nil
}

func (s *Scaler) evict(ctx context.Context, chosen []occupant, waiting *corev1.Pod) (err error) {
	for _, victim := range chosen {
		pod := victim.pod
		slog.Info("evicting a pod for a model", "for", waiting.Name, "namespace", pod.Namespace, "pod", pod.Name)
		s.events.Eventf(pod, nil, corev1.EventTypeWarning, "Preempted", "Evict", "A served model needs its room, and the pool can't grow.")
		if victim.run != nil {
			err = errors.Join(err, job.Preempt(ctx, s.client, victim.run, admission.PreemptedForModel.Message))
		} else {
			err = errors.Join(err, client.IgnoreNotFound(s.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID})))
		}
	}
	return err
}

// noteHolders tells the gateway and `make status` who keeps the pod from its GPUs.
func (s *Scaler) noteHolders(ctx context.Context, waiting *corev1.Pod, names []string) error {
	text := strings.Join(names[:min(len(names), 10)], " ")
	if waiting.Annotations[kube.HeldByAnnotation] == text {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, kube.HeldByAnnotation, text)
	return client.IgnoreNotFound(s.client.Patch(ctx, waiting, client.RawPatch(types.MergePatchType, patch)))
}
