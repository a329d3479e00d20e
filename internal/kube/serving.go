// Package kube reads the cluster's objects for the operator, the gateway and gpuctl. All that the first two tell each
// other goes through the API server, so the gateway, which may face the internet, can change nothing but its own reports.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
)

// Model is a Deployment that the stack has marked as a served model.
type Model struct {
	contract.Model
	Deployment *appsv1.Deployment
}

// Replicas is how many pods the Deployment should have now.
func (m Model) Replicas() int { return int(*m.Deployment.Spec.Replicas) }

// Rests reports whether the model's new pods are refused for now, because the last one could not start.
func (m Model) Rests() bool {
	return slices.ContainsFunc(m.Deployment.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentReplicaFailure && strings.Contains(c.Message, contract.RestRefusal)
	})
}

// HeldByAnnotation is on a model's pod for which no GPU can be freed. It names pods that hold them, as NAMESPACE/NAME, with spaces between.
const HeldByAnnotation = "myorg.example.com/gpus-held-by"

// Models lists the namespace's served models, by their Deployments' names.
func Models(ctx context.Context, from client.Reader, namespace string) (models []Model, err error) {
	var deployments appsv1.DeploymentList
	if err := from.List(ctx, &deployments, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	for i := range deployments.Items {
		model := Model{Deployment: &deployments.Items[i]}
		described := json.Unmarshal([]byte(model.Deployment.Annotations[contract.ModelAnnotation]), &model.Model) == nil
		if described && len(model.Names) > 0 && model.Deployment.DeletionTimestamp == nil {
			models = append(models, model)
		}
	}
	slices.SortFunc(models, func(a, b Model) int { return cmp.Compare(a.Deployment.Name, b.Deployment.Name) })
	return models, nil
}

// IsReady reports whether a pod may be sent requests.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.PodIP != "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Repeat calls step until ctx ends. A step works from the cache, so it costs little, and the next one mends what has failed.
func Repeat(ctx context.Context, interval time.Duration, what string, step func(context.Context) error) {
	var last string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if err := step(ctx); err == nil {
			last = ""
		} else if err.Error() != last {
			last = err.Error()
			slog.Warn(what+" failed, and is tried again", "cause", err)
		}
	}, interval)
}
