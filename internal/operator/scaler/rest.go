package scaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/attempt"
)

const (
	// A pod that is stopped after this long has gone within the half hour that the manual promises.
	failingLimit = 29 * time.Minute
	// The first rest is long enough for GKE to remove the idle node. Each is twice as long as the last, up to four hours.
	firstRest, mostDoublings = 15 * time.Minute, 4
	forgetAfter              = 24 * time.Hour
	restsAnnotation          = "myorg.example.com/rests"
)

// rest is the record of a ReplicaSet whose pods can't start.
type rest struct {
	Count        int
	Since, Until time.Time
	// Refusal is what the API server says to a new pod of the set. It is empty once the rest is over.
	Refusal string
}

// Rester takes the GPUs from the stack's pods that can't start, and lets them try again later. It is a manager.Runnable.
//
// It lists a resting ReplicaSet in a ConfigMap, and an admission policy of the stack's refuses that set's pods.
// So the Deployment stays as Pulumi wrote it, a rollout's old replica goes on serving, and any change, which makes
// a new ReplicaSet, is tried at once.
type Rester struct {
	Client    client.Client
	Live      client.Reader
	Namespace string

	rests map[string]rest // by the ReplicaSet's name; nil until they have been read
	ended []string        // the rests that the last step has ended
}

// Start works until ctx ends.
func (r *Rester) Start(ctx context.Context) error {
	kube.Repeat(ctx, 5*time.Second, "resting the pods that can't start", func(ctx context.Context) error { return r.step(ctx, time.Now()) })
	return nil
}

// step acts on a change of the list only in the next step, when the API server's policy has heard of it.
func (r *Rester) step(ctx context.Context, now time.Time) (err error) {
	var list corev1.PodList
	if err := errors.Join(r.load(ctx), r.Client.List(ctx, &list, client.InNamespace(r.Namespace))); err != nil {
		return err
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return !kube.IsTheStacks(&pod) || kube.GPUsOf(&pod) == 0 || pod.DeletionTimestamp != nil || !attempt.Live(&pod, now)
	})
	next, works := maps.Clone(r.rests), map[string]bool{}
	for i := range pods {
		if set := metav1.GetControllerOfNoCopy(&pods[i]); set != nil && kube.IsReady(&pods[i]) {
			works[set.Name] = true
		}
	}
	for i := range pods {
		pod := &pods[i]
		set, cause := metav1.GetControllerOfNoCopy(pod), failure(pod, now)
		switch {
		case set != nil && r.rests[set.Name].Refusal != "" && !works[set.Name] && !pod.CreationTimestamp.After(r.rests[set.Name].Since):
			err = errors.Join(err, r.stop(ctx, pod))
		case cause == "":
		// Nothing makes the GPU Pod again. And if another replica works, the fault is not in the config.
		case set == nil || works[set.Name]:
			err = errors.Join(err, r.stop(ctx, pod))
		default:
			next[set.Name] = r.rests[set.Name].again(cause, now)
		}
	}

	for _, name := range r.ended {
		err = errors.Join(err, r.wake(ctx, name, now))
	}
	r.ended = nil
	for name, record := range next {
		if record.Refusal != "" && (works[name] || !now.Before(record.Until)) {
			record.Refusal, r.ended = "", append(r.ended, name)
			next[name] = record
		}
		if works[name] || now.Sub(record.Until) > forgetAfter {
			delete(next, name)
		}
	}
	return errors.Join(err, r.save(ctx, next))
}

func (last rest) again(cause string, now time.Time) rest {
	until := now.Add(firstRest << min(last.Count, mostDoublings))
	return rest{last.Count + 1, now, until, fmt.Sprintf("%s (%s). It is tried again at %s, or at once after a change or kubectl rollout restart",
		contract.RestRefusal, cause, until.UTC().Format(time.RFC3339))}
}

// failure says why a pod has held its GPUs for too long without starting, or returns "".
// A container that is still on its first try is left to its startup probe.
func failure(pod *corev1.Pod, now time.Time) string {
	var since time.Time
	for _, condition := range pod.Status.Conditions {
		if (condition.Type == corev1.PodScheduled || condition.Type == corev1.PodReady) && condition.LastTransitionTime.After(since) {
			since = condition.LastTransitionTime.Time
		}
	}
	if pod.Spec.NodeName == "" || kube.IsReady(pod) || since.IsZero() || now.Sub(since) < failingLimit {
		return ""
	}
	for _, container := range pod.Status.ContainerStatuses {
		if last := container.LastTerminationState.Terminated; last != nil {
			return fmt.Sprintf("%s, exit code %d", last.Reason, last.ExitCode)
		} else if container.State.Waiting != nil {
			return container.State.Waiting.Reason
		}
	}
	return ""
}

func (r *Rester) stop(ctx context.Context, pod *corev1.Pod) error {
	slog.Info("stopping a pod that can't start", "pod", pod.Name)
	return client.IgnoreNotFound(r.Client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
}

// wake touches a set, whose controller would otherwise wait up to 16 minutes before it tries again.
func (r *Rester) wake(ctx context.Context, name string, now time.Time) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"myorg.example.com/rested-until":%q}}}`, now.UTC().Format(time.RFC3339))
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: name}}
	return client.IgnoreNotFound(r.Client.Patch(ctx, set, client.RawPatch(types.MergePatchType, patch)))
}

func (r *Rester) load(ctx context.Context) error {
	if r.rests != nil {
		return nil
	}
	var stored corev1.ConfigMap
	if err := r.Live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: contract.RestsName}, &stored); client.IgnoreNotFound(err) != nil {
		return err
	}
	r.rests = map[string]rest{}
	if text := stored.Annotations[restsAnnotation]; text != "" {
		return json.Unmarshal([]byte(text), &r.rests)
	}
	return nil
}

func (r *Rester) save(ctx context.Context, next map[string]rest) error {
	if maps.Equal(next, r.rests) {
		return nil
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{Data: map[string]string{}}
	stored.Namespace, stored.Name, stored.Annotations = r.Namespace, contract.RestsName, map[string]string{restsAnnotation: string(text)}
	for name, record := range next {
		if record.Refusal != "" {
			stored.Data[name] = record.Refusal
		}
	}
	if err = r.Client.Update(ctx, stored); apierrors.IsNotFound(err) {
		err = r.Client.Create(ctx, stored)
	}
	if err == nil {
		r.rests = next
	}
	return err
}
