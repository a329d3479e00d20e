package workloads

import (
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	networkingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/networking/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const namespaceNameLabel = "kubernetes.io/metadata.name"

func (b *builder) isolate(t *tenant) error {
	return b.isolateNamespace(t.resource("isolation"), t.name)
}

// isolateNamespace lets in the namespace's own pods and metrics collection, and nothing else.
func (b *builder) isolateNamespace(resource string, namespace pulumi.StringPtrInput) error {
	return b.ingressPolicy(resource, objectMeta(namespace, "isolation"), metav1.LabelSelectorArgs{}, networkingv1.NetworkPolicyIngressRuleArgs{
		From: networkingv1.NetworkPolicyPeerArray{
			namespacesLabelled(namespaceNameLabel, namespace.ToStringPtrOutput().Elem()),
			namespacesLabelled(namespaceNameLabel, pulumi.String(b.plan.Target().MetricsNamespace)),
		},
	})
}

// allowIngress opens one port of one of the main namespace's Deployments.
func (b *builder) allowIngress(app string, port int, from networkingv1.NetworkPolicyPeerArray) error {
	return b.ingressPolicy(app, objectMeta(b.main.name, app), metav1.LabelSelectorArgs{MatchLabels: appLabels(app)}, networkingv1.NetworkPolicyIngressRuleArgs{
		From:  from,
		Ports: networkingv1.NetworkPolicyPortArray{networkingv1.NetworkPolicyPortArgs{Protocol: pulumi.String("TCP"), Port: pulumi.Int(port)}},
	})
}

func (b *builder) ingressPolicy(resource string, meta metav1.ObjectMetaArgs, pods metav1.LabelSelectorArgs, allowed networkingv1.NetworkPolicyIngressRuleArgs) error {
	spec := networkingv1.NetworkPolicySpecArgs{
		PodSelector: pods, PolicyTypes: pulumi.ToStringArray([]string{"Ingress"}), Ingress: networkingv1.NetworkPolicyIngressRuleArray{allowed},
	}
	_, err := networkingv1.NewNetworkPolicy(b.ctx, resource, &networkingv1.NetworkPolicyArgs{Metadata: meta, Spec: spec}, b.options)
	return err
}

func namespacesLabelled(label string, value pulumi.StringInput) networkingv1.NetworkPolicyPeerArgs {
	return networkingv1.NetworkPolicyPeerArgs{NamespaceSelector: metav1.LabelSelectorArgs{MatchLabels: pulumi.StringMap{label: value}}}
}

func addresses(cidrs pulumi.StringArray) networkingv1.NetworkPolicyPeerArray {
	var peers networkingv1.NetworkPolicyPeerArray
	for _, cidr := range cidrs {
		peers = append(peers, networkingv1.NetworkPolicyPeerArgs{IpBlock: networkingv1.IPBlockArgs{Cidr: cidr}})
	}
	return peers
}
