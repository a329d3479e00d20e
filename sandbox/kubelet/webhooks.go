package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gke-gpu-platform/sandbox/relay"
)

// The firewall of a private GKE cluster lets its control plane reach pods on these ports only.
var openToControlPlane = []int32{443, 10250}

// serveWebhooks is the proxy through which the API server calls a webhook's Service.
func (k *kubelet) serveWebhooks(ctx context.Context) error {
	if k.local.WebhookProxy == "" { // An earlier release made this cluster.
		return nil
	}
	listener, err := net.Listen("tcp", k.local.WebhookProxy)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		relay.Connect(w, func() (net.Conn, error) { return k.dialService(request.Context(), request.Host) })
	})}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return nil
}

// dialService connects to a ready local pod behind NAME.NAMESPACE.svc:PORT.
func (k *kubelet) dialService(ctx context.Context, address string) (net.Conn, error) {
	host, port, _ := strings.Cut(address, ".svc:")
	name, namespace, _ := strings.Cut(host, ".")
	service, err := k.Plane.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return fmt.Sprint(p.Port) == port })
	if i < 0 || !slices.Contains(openToControlPlane, service.Spec.Ports[i].TargetPort.IntVal) {
		return nil, fmt.Errorf("the control plane reaches only the ports %v of a pod", openToControlPlane)
	}
	for _, pod := range k.pods.List() {
		isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		selected := pod.Namespace == namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		if worker := k.workerOf(pod); selected && isReady && pod.DeletionTimestamp == nil && worker != nil {
			if place, running := worker.runningAt(); running {
				return place.Dial(place.IP(), service.Spec.Ports[i].TargetPort.IntVal)
			}
		}
	}
	return nil, errors.New("the Service has no ready pod")
}
