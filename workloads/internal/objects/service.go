package objects

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// ServiceSpec forwards port 80 to an app's port.
func ServiceSpec(app string, port int) corev1.ServiceSpecArgs {
	return corev1.ServiceSpecArgs{
		Type:     pulumi.String("ClusterIP"),
		Selector: AppLabels(app),
		Ports:    corev1.ServicePortArray{corev1.ServicePortArgs{Name: pulumi.String("http"), Port: pulumi.Int(80), TargetPort: pulumi.Int(port)}},
	}
}

// ServiceAddress is the address of a Service's load balancer, or else its cluster IP.
func ServiceAddress(status *corev1.ServiceStatus, clusterIP *string) string {
	candidates := []*string{clusterIP}
	if status != nil && status.LoadBalancer != nil && len(status.LoadBalancer.Ingress) > 0 {
		candidates = []*string{status.LoadBalancer.Ingress[0].Ip, status.LoadBalancer.Ingress[0].Hostname}
	}
	for _, address := range candidates {
		if address != nil && *address != "" {
			return *address
		}
	}
	return ""
}
