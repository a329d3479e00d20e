package podnet

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/relay"
)

const (
	// A range on the loopback interface makes every address in it local, so a Service's address can be listened on.
	serviceRange = controlplane.ServiceRange
	dialTimeout  = 5 * time.Second
)

// services does the work of kube-proxy and of the cluster's DNS, from the real controller's EndpointSlices.
type services struct {
	hub       Namespace
	apiServer string
	all       controlplane.Watched[*corev1.Service]
	slices    controlplane.Watched[*discoveryv1.EndpointSlice]
	listeners map[types.UID]map[string]net.Listener // by Service, and then by port name
}

// ServeServices lets pods reach the cluster's Services, the API server among them, by name and by address.
func (n *Network) ServeServices(ctx context.Context, plane *controlplane.Plane) error {
	s := &services{
		hub: n.hub, apiServer: strings.TrimPrefix(plane.Config.Host, "https://"), listeners: map[types.UID]map[string]net.Listener{},
		all:    controlplane.Watch(ctx, plane.Client.CoreV1().RESTClient(), "services", &corev1.Service{}),
		slices: controlplane.Watch(ctx, plane.Client.DiscoveryV1().RESTClient(), "endpointslices", &discoveryv1.EndpointSlice{}),
	}
	if err := s.all.Follow(s.listen, s.close); err != nil {
		return err
	}
	return n.serveDNS(s.lookUp)
}

// listen closes the Service's ports and opens them again. Connections that are already open are not affected.
func (s *services) listen(service *corev1.Service) {
	s.close(service)
	if net.ParseIP(service.Spec.ClusterIP) == nil {
		return
	}
	s.listeners[service.UID] = map[string]net.Listener{}
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		listener, err := s.hub.listen(fmt.Sprint(service.Spec.ClusterIP, ":", port.Port))
		if err != nil {
			log.Printf("Service %s/%s: %v", service.Namespace, service.Name, err)
			continue
		}
		s.listeners[service.UID][port.Name] = listener
		go relay.Serve(listener, func() (net.Conn, error) { return s.dial(service, port.Name) })
	}
}

func (s *services) close(service *corev1.Service) {
	for _, listener := range s.listeners[service.UID] {
		_ = listener.Close()
	}
	delete(s.listeners, service.UID)
}

func (s *services) dial(service *corev1.Service, portName string) (net.Conn, error) {
	if service.Namespace == "default" && service.Name == "kubernetes" {
		return net.Dial("tcp", s.apiServer)
	}
	var backends []string
	s.eachReadyEndpoint(service, func(endpoint discoveryv1.Endpoint, ports []discoveryv1.EndpointPort) {
		for _, port := range ports {
			if *port.Name == portName && port.Port != nil {
				backends = append(backends, fmt.Sprint(endpoint.Addresses[0], ":", *port.Port))
			}
		}
	})
	if len(backends) == 0 {
		return nil, fmt.Errorf("the Service %s has no ready pod", service.Name)
	}
	return s.hub.Dial(backends[rand.IntN(len(backends))])
}

// lookUp resolves SERVICE.NAMESPACE.svc.cluster.local, and a pod's HOSTNAME.SERVICE.NAMESPACE.svc.cluster.local.
func (s *services) lookUp(name string) (addresses []string) {
	name, inCluster := strings.CutSuffix(strings.ToLower(name), ".svc.cluster.local.")
	parts := strings.Split(name, ".")
	if !inCluster || len(parts) < 2 || len(parts) > 3 {
		return nil
	}
	service, found := s.all.Get(parts[len(parts)-1], parts[len(parts)-2])
	if !found {
		return nil
	}
	if len(parts) == 2 && service.Spec.ClusterIP != corev1.ClusterIPNone {
		return service.Spec.ClusterIPs
	}
	s.eachReadyEndpoint(service, func(endpoint discoveryv1.Endpoint, _ []discoveryv1.EndpointPort) {
		if len(parts) == 2 || endpoint.Hostname != nil && *endpoint.Hostname == parts[0] {
			addresses = append(addresses, endpoint.Addresses[0])
		}
	})
	return addresses
}

func (s *services) eachReadyEndpoint(service *corev1.Service, visit func(discoveryv1.Endpoint, []discoveryv1.EndpointPort)) {
	for _, slice := range s.slices.List() {
		if slice.Namespace != service.Namespace || slice.Labels[discoveryv1.LabelServiceName] != service.Name {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || *ready {
				visit(endpoint, slice.Ports)
			}
		}
	}
}
