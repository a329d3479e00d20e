package scaler

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/attempt"
)

type standby struct {
	contract.Standby
	deployment *appsv1.Deployment
}

// standIn runs a model in its fallback pools while its own gets no node. The model's own pods go on waiting, so the
// autoscaler keeps trying, and a standby stops only when one of them is ready. The way back therefore loses no request.
func (s *Scaler) standIn(ctx context.Context, model kube.Model, now time.Time) error {
	var deployments appsv1.DeploymentList
	if err := s.client.List(ctx, &deployments, s.partsOf(model)...); err != nil {
		return err
	}
	after := map[string]standby{}
	for i := range deployments.Items {
		found := standby{deployment: &deployments.Items[i]}
		if json.Unmarshal([]byte(found.deployment.Annotations[contract.StandbyAnnotation]), &found.Standby) == nil {
			after[found.After] = found
		}
	}
	if len(after) == 0 {
		return nil
	}
	var pods corev1.PodList
	var events corev1.EventList
	err := errors.Join(s.client.List(ctx, &pods, s.partsOf(model)...), s.client.List(ctx, &events, client.InNamespace(s.platform.MainNamespace), client.UnsafeDisableDeepCopy))
	if err != nil {
		return err
	}
	lacking, pool, label := model.Replicas(), model.Pool, ""
	for range after {
		next, found := after[pool]
		if !found {
			break
		}
		ready, stuck := next.count(pods.Items, events.Items, label, now)
		current := int(*next.deployment.Spec.Replicas)
		lacking = max(min(lacking-ready, max(stuck, current)), 0)
		if lacking != current {
			slog.Info("scaling a model's standby", "deployment", next.deployment.Name, "replicas", lacking)
			err = errors.Join(err, s.setReplicas(ctx, next.deployment, lacking))
		}
		pool, label = next.Pool, next.Pool
	}
	return err
}

// count looks at the pods that the standby stands in for, which have this value of StandbyLabel.
func (s standby) count(pods []corev1.Pod, events []corev1.Event, label string, now time.Time) (ready, stuck int) {
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Labels[contract.StandbyLabel] != label || pod.DeletionTimestamp != nil:
		case kube.IsReady(pod):
			ready++
		case pod.Spec.NodeName == "" && (attempt.SoldOut(events, pod) || now.Sub(pod.CreationTimestamp.Time) >= time.Duration(s.Seconds)*time.Second):
			stuck++
		}
	}
	return ready, stuck
}
