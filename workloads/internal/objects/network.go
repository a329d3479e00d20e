package objects

import (
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	networkingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/networking/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
)

// ModelPods selects the pods of the models behind the gateway.
var ModelPods = metav1.LabelSelectorArgs{MatchLabels: pulumi.StringMap{contract.ModelLabel: pulumi.String("true")}}

// IsolateNamespace lets the namespace's own pods and metrics collection reach the pods, and nothing else but what more
// allows.
func (s Scope) IsolateNamespace(
	resource string, namespace pulumi.StringPtrInput, pods metav1.LabelSelectorArgs,
	more ...networkingv1.NetworkPolicyIngressRuleInput,
) error {
	usual := networkingv1.NetworkPolicyIngressRuleArgs{From: networkingv1.NetworkPolicyPeerArray{
		NamespacesLabelled(NamespaceNameLabel, namespace.ToStringPtrOutput().Elem()),
		NamespacesLabelled(NamespaceNameLabel, pulumi.String(s.Plan.Target().MetricsNamespace)),
	}}
	return s.IngressPolicy(resource, Meta(namespace, "isolation"), pods, append([]networkingv1.NetworkPolicyIngressRuleInput{usual}, more...)...)
}

// AllowIngress opens one port of one of a tenant's Deployments.
func (s Scope) AllowIngress(t *Tenant, app string, port int, from networkingv1.NetworkPolicyPeerArray) error {
	return s.IngressPolicy(app, Meta(t.Ref, app), metav1.LabelSelectorArgs{MatchLabels: AppLabels(app)},
		OnPort(port, from))
}

// OnPort lets the peers reach one TCP port.
func OnPort(port int, from networkingv1.NetworkPolicyPeerArray) networkingv1.NetworkPolicyIngressRuleArgs {
	return networkingv1.NetworkPolicyIngressRuleArgs{
		From:  from,
		Ports: networkingv1.NetworkPolicyPortArray{networkingv1.NetworkPolicyPortArgs{Protocol: pulumi.String("TCP"), Port: pulumi.Int(port)}},
	}
}

// IngressPolicy makes a NetworkPolicy that lets only the allowed traffic reach the pods.
func (s Scope) IngressPolicy(
	resource string, meta metav1.ObjectMetaArgs, pods metav1.LabelSelectorArgs,
	allowed ...networkingv1.NetworkPolicyIngressRuleInput,
) error {
	spec := networkingv1.NetworkPolicySpecArgs{
		PodSelector: pods, PolicyTypes: pulumi.ToStringArray([]string{"Ingress"}), Ingress: networkingv1.NetworkPolicyIngressRuleArray(allowed),
	}
	_, err := networkingv1.NewNetworkPolicy(s.Ctx, resource, &networkingv1.NetworkPolicyArgs{Metadata: meta, Spec: spec}, s.Options)
	return err
}

// NamespacesLabelled selects every pod in the namespaces that have the label.
func NamespacesLabelled(label string, value pulumi.StringInput) networkingv1.NetworkPolicyPeerArgs {
	return networkingv1.NetworkPolicyPeerArgs{NamespaceSelector: metav1.LabelSelectorArgs{MatchLabels: pulumi.StringMap{label: value}}}
}

// Addresses selects callers by their IP ranges.
func Addresses(cidrs pulumi.StringArray) networkingv1.NetworkPolicyPeerArray {
	var peers networkingv1.NetworkPolicyPeerArray
	for _, cidr := range cidrs {
		peers = append(peers, networkingv1.NetworkPolicyPeerArgs{IpBlock: networkingv1.IPBlockArgs{Cidr: cidr}})
	}
	return peers
}
