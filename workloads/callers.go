package workloads

import (
	"crypto/sha256"
	"fmt"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	networkingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/networking/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// This file says who in the cluster can call the models, and by which Services.

var modelPods = metav1.LabelSelectorArgs{MatchLabels: pulumi.StringMap{contract.ModelLabel: pulumi.String("true")}}

// callersSecret tells the gateway whom each key and each namespace stands for. The cluster gets only the keys' digests.
func (b *builder) callersSecret() (pulumi.Resource, error) {
	gateway := b.plan.Gateway
	callers := contract.Callers{
		MainNamespace: b.main.Name, KeysRequired: gateway.HasKeys(), RequestsPerMinute: gateway.RequestsPerMinute,
		Namespaces: map[string]contract.Caller{},
	}
	for _, t := range b.tenants {
		keys, digests := gateway.Teams[t.Name].APIKeys, map[string]string{}
		if b.isMain(t) {
			keys = gateway.APIKeys
		}
		for name, key := range keys {
			digests[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
		}
		if !t.Retired {
			callers.Namespaces[t.Name] = contract.Caller{KeyDigests: digests, TokensPerMinute: gateway.Teams[t.Name].TokensPerMinute}
		}
	}
	return corev1.NewSecret(b.ctx, contract.CallersName, &corev1.SecretArgs{
		Metadata:   objectMeta(b.main.name, contract.CallersName),
		StringData: pulumi.ToSecret(pulumi.StringMap{contract.CallersKey: pulumi.String(toJSON(callers))}).(pulumi.StringMapOutput),
	}, b.options)
}

func (b *builder) clusterService(name string, spec corev1.ServiceSpecArgs) (*corev1.Service, error) {
	meta := objectMeta(b.main.name, name)
	// Without this annotation, Pulumi would wait until the Service has a ready pod.
	meta.Annotations = skipAwait()
	// A Service that moves to the gateway does so only once that is ready.
	return corev1.NewService(b.ctx, name, &corev1.ServiceArgs{Metadata: meta, Spec: spec}, b.options, pulumi.DependsOn(b.gatewayReady))
}

func (b *builder) inClusterURL(service string) string {
	return "http://" + service + "." + b.main.Name + ".svc.cluster.local"
}

// teamsAndTunnel is the teams' pods, and the API server on behalf of a member's laptop.
func teamsAndTunnel() networkingv1.NetworkPolicyPeerArray {
	apiServerTunnel := namespacesLabelled(namespaceNameLabel, pulumi.String("kube-system"))
	apiServerTunnel.PodSelector = metav1.LabelSelectorArgs{MatchLabels: pulumi.StringMap{"k8s-app": pulumi.String("konnectivity-agent")}}
	return networkingv1.NetworkPolicyPeerArray{namespacesLabelled(tenantLabel, pulumi.String("true")), apiServerTunnel}
}

// letMembersCall opens a Service to the teams' members through the API server.
func (b *builder) letMembersCall(service string) error {
	var members []settings.Member
	for _, t := range b.tenants {
		members = append(members, t.Members...)
	}
	if len(members) == 0 {
		return nil
	}
	// Port-forwarding cannot be limited to one Deployment's pods; the proxy can be limited to one Service.
	call := rule{APIGroups: []string{""}, Resources: []string{"services/proxy"}, ResourceNames: []string{service + ":http"}, Verbs: []string{"get", "create"}}
	_, err := b.grant(service+"-callers", b.main.name, service+"-callers", []rule{call}, memberSubjects(members))
	return err
}

// hideModels leaves a launcher's port to the operator and the other replicas. Once there are keys, it also leaves the gateway
// as the only way to a model. isolate leaves the models' pods to this policy.
func (b *builder) hideModels() error {
	callers := namespacesLabelled(namespaceNameLabel, pulumi.String(b.main.Name))
	if b.plan.Gateway.HasKeys() {
		callers = networkingv1.NetworkPolicyPeerArgs{PodSelector: metav1.LabelSelectorArgs{MatchLabels: appLabels(gatewayApp)}}
	}
	collector := namespacesLabelled(namespaceNameLabel, pulumi.String(b.plan.Target().MetricsNamespace))
	operator := namespacesLabelled(namespaceNameLabel, pulumi.String(contract.OperatorNamespace))
	operator.PodSelector = metav1.LabelSelectorArgs{MatchLabels: appLabels(operatorApp)}
	return b.ingressPolicy("models", objectMeta(b.main.name, "models"), modelPods,
		onPort(llmPort, networkingv1.NetworkPolicyPeerArray{callers, collector}),
		onPort(contract.LauncherPort, networkingv1.NetworkPolicyPeerArray{operator, networkingv1.NetworkPolicyPeerArgs{PodSelector: modelPods}}))
}
