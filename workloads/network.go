package workloads

import (
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	networkingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/networking/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
)

const namespaceNameLabel = "kubernetes.io/metadata.name"

func (b *builder) isolate(t *tenant) error {
	var pods metav1.LabelSelectorArgs
	var more []networkingv1.NetworkPolicyIngressRuleInput
	switch {
	case b.isMain(t) && b.plan.Gateway != nil:
		// Policies add up, so this one must leave out the models' pods, or any pod beside them could reach all their ports.
		pods.MatchExpressions = metav1.LabelSelectorRequirementArray{
			metav1.LabelSelectorRequirementArgs{Key: pulumi.String(contract.ModelLabel), Operator: pulumi.String("DoesNotExist")},
		}
	case !b.isMain(t) && b.plan.Gateway != nil:
		// A model fetches the adapters that the team serves.
		models := namespacesLabelled(namespaceNameLabel, pulumi.String(b.plan.Namespaces[0].Name))
		models.PodSelector = modelPods
		more = append(more, onPort(contract.ExportPort, networkingv1.NetworkPolicyPeerArray{models}))
	}
	return b.isolateNamespace(t.resource("isolation"), t.name, pods, more...)
}

// isolateNamespace lets the namespace's own pods and metrics collection reach the pods, and nothing else but what more allows.
func (b *builder) isolateNamespace(resource string, namespace pulumi.StringPtrInput, pods metav1.LabelSelectorArgs, more ...networkingv1.NetworkPolicyIngressRuleInput) error {
	usual := networkingv1.NetworkPolicyIngressRuleArgs{From: networkingv1.NetworkPolicyPeerArray{
		namespacesLabelled(namespaceNameLabel, namespace.ToStringPtrOutput().Elem()),
		namespacesLabelled(namespaceNameLabel, pulumi.String(b.plan.Target().MetricsNamespace)),
	}}
	return b.ingressPolicy(resource, objectMeta(namespace, "isolation"), pods, append([]networkingv1.NetworkPolicyIngressRuleInput{usual}, more...)...)
}

// allowIngress opens one port of one of the main namespace's Deployments.
func (b *builder) allowIngress(app string, port int, from networkingv1.NetworkPolicyPeerArray) error {
	return b.ingressPolicy(app, objectMeta(b.main.name, app), metav1.LabelSelectorArgs{MatchLabels: appLabels(app)}, onPort(port, from))
}

func onPort(port int, from networkingv1.NetworkPolicyPeerArray) networkingv1.NetworkPolicyIngressRuleArgs {
	return networkingv1.NetworkPolicyIngressRuleArgs{
		From:  from,
		Ports: networkingv1.NetworkPolicyPortArray{networkingv1.NetworkPolicyPortArgs{Protocol: pulumi.String("TCP"), Port: pulumi.Int(port)}},
	}
}

func (b *builder) ingressPolicy(resource string, meta metav1.ObjectMetaArgs, pods metav1.LabelSelectorArgs, allowed ...networkingv1.NetworkPolicyIngressRuleInput) error {
	spec := networkingv1.NetworkPolicySpecArgs{
		PodSelector: pods, PolicyTypes: pulumi.ToStringArray([]string{"Ingress"}), Ingress: networkingv1.NetworkPolicyIngressRuleArray(allowed),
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
