package serving

import (
	"errors"
	"maps"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apiextensions"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	"gke-gpu-platform/workloads/tenants"
)

// Google's load balancer and its health checks call from these ranges.
var googleFrontEnds = []string{"35.191.0.0/16", "130.211.0.0/22"}

// PublicAddress is what a public gateway needs of Google Cloud.
type PublicAddress struct{ IP, Name, Certificate pulumi.StringOutput }

// exposeGateway always makes the Service gateway. A load balancer is a separate object, so a change of exposure leaves
// that Service alone.
func exposeGateway(
	s objects.Scope, namespaces tenants.Tenants, ready []pulumi.Resource, public *PublicAddress,
) (Gateway, error) {
	main, gateway := namespaces.Main, Gateway{ready: ready}
	service, err := clusterService(s, main, ready, gatewayApp, objects.ServiceSpec(gatewayApp, contract.GatewayPort))
	if err != nil {
		return Gateway{}, err
	}
	callers := teamsAndTunnel()
	switch planned := s.Plan.Gateway; planned.Expose {
	case settings.InVPC:
		callers = append(callers, objects.Addresses(pulumi.ToStringArray(planned.AllowedCIDRs))...)
		if gateway.IP, err = internalLoadBalancer(s, main, ready); err != nil {
			return Gateway{}, err
		}
		gateway.Endpoint = pulumi.Sprintf("http://%s", gateway.IP)
	case settings.Public:
		callers = append(callers, objects.Addresses(pulumi.ToStringArray(googleFrontEnds))...)
		if err := publicLoadBalancer(s, main, public, append([]pulumi.Resource{service}, ready...)); err != nil {
			return Gateway{}, err
		}
		gateway.IP, gateway.Endpoint = public.IP, pulumi.String("https://"+planned.Domain)
	default:
		gateway.IP, gateway.Endpoint = service.Spec.ClusterIP().Elem(), pulumi.String(inClusterURL(main, gatewayApp))
	}
	if err := s.AllowIngress(main, gatewayApp, contract.GatewayPort, callers); err != nil {
		return Gateway{}, err
	}
	if err := letMembersCall(s, namespaces, gatewayApp); err != nil {
		return Gateway{}, err
	}
	return gateway, hideModels(s, main)
}

// internalLoadBalancer returns the load balancer's address.
func internalLoadBalancer(s objects.Scope, main *objects.Tenant, ready []pulumi.Resource) (pulumi.StringInput, error) {
	spec, meta := objects.ServiceSpec(gatewayApp, contract.GatewayPort), objects.Meta(main.Ref, gatewayApp+"-internal")
	spec.Type, spec.LoadBalancerSourceRanges = pulumi.String("LoadBalancer"), pulumi.ToStringArray(s.Plan.Gateway.AllowedCIDRs)
	// Local keeps the caller's address, which the network policy goes by.
	spec.ExternalTrafficPolicy = pulumi.String("Local")
	annotations := objects.WaitFor("jsonpath={.status.loadBalancer.ingress}")
	maps.Copy(annotations, pulumi.ToStringMap(s.Plan.Target().InternalLoadBalancer))
	// Without this, only the cluster's own region of the VPC could call.
	annotations["networking.gke.io/internal-load-balancer-allow-global-access"] = pulumi.String("true")
	meta.Annotations = annotations
	service, err := corev1.NewService(s.Ctx, gatewayApp+"-internal", &corev1.ServiceArgs{Metadata: meta, Spec: spec}, s.Options, pulumi.DependsOn(ready))
	if err != nil {
		return nil, err
	}
	return service.Status.ApplyT(func(status *corev1.ServiceStatus) string {
		return objects.ServiceAddress(status, nil)
	}).(pulumi.StringOutput), nil
}

// publicLoadBalancer uses GKE's Gateway, with HTTPS only. It comes after the gateway's rollout, when every pod asks for a key.
func publicLoadBalancer(s objects.Scope, main *objects.Tenant, public *PublicAddress, needs []pulumi.Resource) error {
	if public == nil {
		return errors.New("gateway.expose: public needs a program that calls stack.Run; see docs/develop/extending.md")
	}
	type object = map[string]any
	gateway := s.Plan.Gateway
	theService := object{"group": "", "kind": "Service", "name": gatewayApp}
	const standard, gke = "gateway.networking.k8s.io/v1", "networking.gke.io/v1"
	for _, part := range []struct {
		apiVersion, kind string
		spec             object
	}{
		{gke, "HealthCheckPolicy", object{"targetRef": theService, "default": object{
			"config": object{"type": "HTTP", "httpHealthCheck": object{"requestPath": "/health"}},
		}}},
		{gke, "GCPBackendPolicy", object{"targetRef": theService, "default": object{
			// The default, 30 seconds, would cut off a held request or a long answer.
			"timeoutSec":         gateway.HoldSeconds + 3600,
			"connectionDraining": object{"drainingTimeoutSec": min(gateway.HoldSeconds+contract.LongestAnswerSeconds, 3600)},
		}}},
		{standard, "Gateway", object{
			"gatewayClassName": "gke-l7-global-external-managed",
			"addresses":        []object{{"type": "NamedAddress", "value": public.Name}},
			"listeners": []object{{"name": "https", "protocol": "HTTPS", "port": 443, "tls": object{
				"mode": "Terminate", "options": object{"networking.gke.io/pre-shared-certs": public.Certificate},
			}}},
		}},
		{standard, "HTTPRoute", object{
			"parentRefs": []object{{"name": gatewayApp}}, "hostnames": []string{gateway.Domain},
			"rules": []object{{"backendRefs": []object{{"name": gatewayApp, "port": 80}}}},
		}},
	} {
		created, err := apiextensions.NewCustomResource(s.Ctx, gatewayApp, &apiextensions.CustomResourceArgs{
			ApiVersion: pulumi.String(part.apiVersion), Kind: pulumi.String(part.kind),
			Metadata: objects.Meta(main.Ref, gatewayApp), OtherFields: kubernetes.UntypedArgs{"spec": part.spec},
		}, s.Options, pulumi.DependsOn(needs))
		if err != nil {
			return err
		}
		needs = []pulumi.Resource{created}
	}
	return nil
}
