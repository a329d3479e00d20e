package workloads

import (
	"errors"
	"maps"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apiextensions"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// Google's load balancer and its health checks call from these ranges.
var googleFrontEnds = []string{"35.191.0.0/16", "130.211.0.0/22"}

// PublicAddress is what a public gateway needs of Google Cloud.
type PublicAddress struct{ IP, Name, Certificate pulumi.StringOutput }

// exposeGateway always makes the Service gateway. A load balancer is a separate object, so a change of exposure leaves that Service alone.
func (b *builder) exposeGateway() error {
	service, err := b.clusterService(gatewayApp, serviceSpec(gatewayApp, contract.GatewayPort))
	if err != nil {
		return err
	}
	callers := teamsAndTunnel()
	switch gateway := b.plan.Gateway; gateway.Expose {
	case settings.InVPC:
		callers = append(callers, addresses(pulumi.ToStringArray(gateway.AllowedCIDRs))...)
		err = b.internalLoadBalancer()
	case settings.Public:
		callers = append(callers, addresses(pulumi.ToStringArray(googleFrontEnds))...)
		err = b.publicLoadBalancer(service)
	default:
		b.layer.GatewayIP, b.layer.GatewayEndpoint = service.Spec.ClusterIP().Elem(), pulumi.String(b.inClusterURL(gatewayApp))
	}
	return errors.Join(err, b.allowIngress(gatewayApp, contract.GatewayPort, callers), b.letMembersCall(gatewayApp), b.hideModels())
}

func (b *builder) internalLoadBalancer() error {
	spec, meta := serviceSpec(gatewayApp, contract.GatewayPort), objectMeta(b.main.name, gatewayApp+"-internal")
	spec.Type, spec.LoadBalancerSourceRanges = pulumi.String("LoadBalancer"), pulumi.ToStringArray(b.plan.Gateway.AllowedCIDRs)
	// Local keeps the caller's address, which the network policy goes by.
	spec.ExternalTrafficPolicy = pulumi.String("Local")
	annotations := waitFor("jsonpath={.status.loadBalancer.ingress}")
	maps.Copy(annotations, pulumi.ToStringMap(b.plan.Target().InternalLoadBalancer))
	// Without this, only the cluster's own region of the VPC could call.
	annotations["networking.gke.io/internal-load-balancer-allow-global-access"] = pulumi.String("true")
	meta.Annotations = annotations
	service, err := corev1.NewService(b.ctx, gatewayApp+"-internal", &corev1.ServiceArgs{Metadata: meta, Spec: spec}, b.options, pulumi.DependsOn(b.gatewayReady))
	if err != nil {
		return err
	}
	ip := service.Status.ApplyT(func(status *corev1.ServiceStatus) string { return serviceAddress(status, nil) }).(pulumi.StringOutput)
	b.layer.GatewayIP, b.layer.GatewayEndpoint = ip, pulumi.Sprintf("http://%s", ip)
	return nil
}

// publicLoadBalancer uses GKE's Gateway, with HTTPS only. It comes after the gateway's rollout, when every pod asks for a key.
func (b *builder) publicLoadBalancer(service pulumi.Resource) error {
	if b.Public == nil {
		return errors.New("gateway.expose: public needs a program that calls stack.Run; see docs/develop/extending.md")
	}
	type object = map[string]any
	gateway, needs := b.plan.Gateway, append([]pulumi.Resource{service}, b.gatewayReady...)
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
			"addresses":        []object{{"type": "NamedAddress", "value": b.Public.Name}},
			"listeners": []object{{"name": "https", "protocol": "HTTPS", "port": 443, "tls": object{
				"mode": "Terminate", "options": object{"networking.gke.io/pre-shared-certs": b.Public.Certificate},
			}}},
		}},
		{standard, "HTTPRoute", object{
			"parentRefs": []object{{"name": gatewayApp}}, "hostnames": []string{gateway.Domain},
			"rules": []object{{"backendRefs": []object{{"name": gatewayApp, "port": 80}}}},
		}},
	} {
		created, err := apiextensions.NewCustomResource(b.ctx, gatewayApp, &apiextensions.CustomResourceArgs{
			ApiVersion: pulumi.String(part.apiVersion), Kind: pulumi.String(part.kind),
			Metadata: objectMeta(b.main.name, gatewayApp), OtherFields: kubernetes.UntypedArgs{"spec": part.spec},
		}, b.options, pulumi.DependsOn(needs))
		if err != nil {
			return err
		}
		needs = []pulumi.Resource{created}
	}
	b.layer.GatewayIP, b.layer.GatewayEndpoint = b.Public.IP, pulumi.String("https://"+gateway.Domain)
	return nil
}
