package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gke-gpu-platform/sandbox/relay"
)

// The firewall of a private GKE cluster lets its control plane reach webhooks on these ports only.
var openToControlPlane = []int32{443, 10250}

// serveTunnel carries every connection that the API server makes into the cluster, as Konnectivity does on GKE:
// to a kubelet, to a webhook's Service, and to a pod behind its proxy.
func (k *kubelet) serveTunnel(ctx context.Context) error {
	listener, err := k.Plane.ListenForTunnel()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		relay.Connect(w, func() (net.Conn, error) { return k.dialInCluster(request.Context(), request.URL.Host) })
	})}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return nil
}

// dialInCluster never dials an address on the machine's own network, other than loopback.
func (k *kubelet) dialInCluster(ctx context.Context, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	if to.Addr().IsLoopback() {
		return net.Dial("tcp", address)
	}
	ip, port := to.Addr().String(), int32(to.Port())
	if pods := slices.DeleteFunc(k.pods.List(), func(pod *corev1.Pod) bool { return pod.Status.PodIP != ip }); len(pods) > 0 {
		return k.dialAny(pods, port)
	}
	services, err := k.Plane.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{FieldSelector: "spec.clusterIP=" + ip})
	if err != nil || len(services.Items) == 0 {
		return nil, errors.Join(fmt.Errorf("no pod or Service has the address %s", ip), err)
	}
	return k.dialService(&services.Items[0], port)
}

func (k *kubelet) dialService(service *corev1.Service, port int32) (net.Conn, error) {
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
	if i < 0 || !slices.Contains(openToControlPlane, service.Spec.Ports[i].TargetPort.IntVal) {
		return nil, fmt.Errorf("the control plane reaches only the ports %v of a webhook", openToControlPlane)
	}
	return k.dialAny(slices.DeleteFunc(k.pods.List(), func(pod *corev1.Pod) bool {
		isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		selected := pod.Namespace == service.Namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		return !selected || !isReady || pod.DeletionTimestamp != nil
	}), service.Spec.Ports[i].TargetPort.IntVal)
}

func (k *kubelet) dialAny(pods []*corev1.Pod, port int32) (net.Conn, error) {
	for _, pod := range pods {
		if worker := k.workerOf(pod); worker != nil {
			if place, running := worker.runningAt(); running {
				return place.Dial(place.IP(), port)
			}
		}
	}
	return nil, errors.New("no pod that really runs is ready there")
}
