package pod

import (
	"cmp"
	"fmt"
	"net"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/operator/gateway"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

// table is all that follows from the models, their pods and the adapters.
type table struct {
	routes map[string]gateway.Route
	wanted map[launcher]map[string]serving.Adapter
	states map[string]serving.AdapterState
}

func newTable(models []serving.Model, pods []corev1.Pod, fromRuns map[string]serving.Adapter, replies map[launcher]reply) table {
	t := table{map[string]gateway.Route{}, map[launcher]map[string]serving.Adapter{}, map[string]serving.AdapterState{}}
	podsOf := map[string][]*corev1.Pod{}
	for i := range pods {
		if pod := &pods[i]; pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
			podsOf[pod.Labels[platform.AppLabel]] = append(podsOf[pod.Labels[platform.AppLabel]], pod)
		}
	}
	// The config's names come first, so that a run never has one of them, not even until the operator has noticed.
	for _, model := range models {
		route := routeTo(model, podsOf[model.Deployment.Name])
		for _, name := range model.Names {
			t.routes[name] = route
		}
		route.Parent = model.Names[0]
		for name := range model.Adapters {
			t.routes[name] = route
		}
	}
	for _, model := range models {
		if model.LiveAdapters {
			t.addAdapters(model, podsOf[model.Deployment.Name], fromRuns, replies)
		}
	}
	return t
}

func routeTo(model serving.Model, pods []*corev1.Pod) gateway.Route {
	route := gateway.Route{Deployment: model.Deployment.Name}
	switch {
	case model.Paused:
		route.Closed, route.Reason = true, "the stack is paused."
	case model.Replicas() == 0 && !model.Scales():
		route.Closed, route.Reason = true, "it has no replicas."
	default:
		route.Reason = whyNotReady(model, pods)
		for _, pod := range pods {
			if serving.IsReady(pod) {
				route.Replicas = append(route.Replicas, address(pod, platform.ModelPort))
			}
		}
	}
	return route
}

func address(pod *corev1.Pod, port int) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// whyNotReady is told to clients, who may be outside the company, so it quotes none of the cluster's own messages.
func whyNotReady(model serving.Model, pods []*corev1.Pod) string {
	reason := "it is asleep, and the operator has not woken it."
	if model.Replicas() > 0 {
		reason = "its pod is being made."
	}
	for _, condition := range model.Deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			reason = "its pod is refused, as when the GPU quota is full."
		}
	}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			reason = "it waits for a GPU node."
			continue
		}
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 0 {
				return "its server has crashed, and is starting again."
			} else if waiting := container.State.Waiting; waiting != nil {
				return fmt.Sprintf("its container has not started (%s).", waiting.Reason)
			}
		}
		return "it is loading."
	}
	return reason
}

// addAdapters routes each adapter to just those replicas that have loaded it.
func (t table) addAdapters(model serving.Model, pods []*corev1.Pod, fromRuns map[string]serving.Adapter, replies map[launcher]reply) {
	adapters := map[string]serving.Adapter{}
	for name, adapter := range fromRuns {
		if _, taken := t.routes[name]; !taken && adapter.Deployment == model.Deployment.Name {
			adapters[name] = adapter
		}
	}
	for name, folder := range model.Adapters {
		adapters[name] = serving.Adapter{ID: folder, Folder: folder}
	}
	for _, pod := range pods {
		if pod.Status.PodIP != "" {
			t.wanted[launcherOf(pod)] = adapters
		}
	}

	base := t.routes[model.Names[0]]
	for name, adapter := range adapters {
		route, state, refusals := base, serving.AdapterState{}, 0
		route.Parent, route.Replicas = model.Names[0], nil
		for _, pod := range pods {
			switch said := replies[launcherOf(pod)][name]; {
			case said.ID != adapter.ID:
			case said.State == loaded && serving.IsReady(pod):
				route.Replicas, state.Answers = append(route.Replicas, address(pod, platform.ModelPort)), true
			case said.State == needsFiles:
				state.NeedsFiles = true
			case said.State == refused:
				state.Refusal, refusals = cmp.Or(fmt.Sprintf("%.300s", said.Message), refused), refusals+1
			}
		}
		if refusals > 0 && refusals == len(pods) {
			route.Closed, route.Reason = true, "its model can't load it. The model's log says why, as does the run's condition Served."
		} else if len(base.Replicas) > 0 {
			route.Reason = "the adapter is being loaded."
		}
		t.routes[name] = route
		if adapter.Namespace != "" && state != (serving.AdapterState{}) {
			t.states[adapter.ID] = state
		}
	}
}
