package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
)

// HoldingsAnnotation holds Holdings as JSON. The operator keeps it on each pod whose launcher takes adapters.
const HoldingsAnnotation = "myorg.example.com/adapters"

// Holdings lists the adapters that a launcher has loaded or refused.
type Holdings struct {
	// Restarts says which start of the container this is about. The next start has none of the adapters.
	Restarts int32 `json:"restarts"`
	// Loaded has vLLM's name for each adapter, by ID. The launcher draws it at random, and no team can read this pod,
	// so a caller that reaches vLLM without the gateway can't name another team's adapter.
	Loaded  map[string]string `json:"loaded,omitempty"`
	Refused []string          `json:"refused,omitempty"` // IDs, in order
}

// Replica is a model's pod that has neither ended nor been told to stop.
type Replica struct {
	contract.Server
	Holdings
	Pod *corev1.Pod
}

// Replicas lists the models' replicas, by their Deployments' names.
func Replicas(ctx context.Context, from client.Reader, namespace string, models []Model) (map[string][]Replica, error) {
	var pods corev1.PodList
	if err := from.List(ctx, &pods, client.InNamespace(namespace), client.HasLabels{contract.ModelLabel}); err != nil {
		return nil, fmt.Errorf("listing the models' pods in %s: %w", namespace, err)
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	replicas := map[string][]Replica{}
	for _, model := range models {
		replicas[model.Deployment.Name] = model.ReplicasAmong(pods.Items)
	}
	return replicas, nil
}

// ReplicasAmong picks out the model's replicas.
func (m Model) ReplicasAmong(pods []corev1.Pod) (replicas []Replica) {
	for i := range pods {
		pod := &pods[i]
		hasEnded := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		if hasEnded || pod.Labels[contract.AppLabel] != m.Deployment.Name {
			continue
		}
		replica := Replica{Pod: pod, Holdings: HoldingsOf(pod)}
		if json.Unmarshal([]byte(pod.Annotations[contract.ModelAnnotation]), &replica.Server) != nil || len(replica.Names) == 0 {
			replica.Server = m.Server
		}
		replicas = append(replicas, replica)
	}
	return replicas
}

// HoldingsOf returns what the pod's container has in its present start.
func HoldingsOf(pod *corev1.Pod) Holdings {
	var empty, noted Holdings
	for _, container := range pod.Status.ContainerStatuses {
		empty.Restarts += container.RestartCount
	}
	if json.Unmarshal([]byte(pod.Annotations[HoldingsAnnotation]), &noted) != nil || noted.Restarts != empty.Restarts {
		return empty
	}
	return noted
}

// Has reports whether the adapter is loaded.
func (h Holdings) Has(id string) bool { return h.Loaded[id] != "" }

// Refuses reports whether the launcher's last try of the adapter has failed.
func (h Holdings) Refuses(id string) bool {
	_, found := slices.BinarySearch(h.Refused, id)
	return found
}

// Address is the pod's host and that port.
func (r Replica) Address(port int) string {
	return net.JoinHostPort(r.Pod.Status.PodIP, strconv.Itoa(port))
}

// CanAnswer reports whether vLLM is up. The pod may not be ready yet, since that also waits for its adapters.
func (r Replica) CanAnswer() bool {
	hasStarted := func(container corev1.ContainerStatus) bool { return container.Started != nil && *container.Started }
	return IsReady(r.Pod) || r.LiveAdapters && r.Pod.Status.PodIP != "" && slices.ContainsFunc(r.Pod.Status.ContainerStatuses, hasStarted)
}
