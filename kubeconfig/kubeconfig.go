// Package kubeconfig makes the stack's kubeconfig, and the provider that every Kubernetes object uses.
package kubeconfig

import (
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// Access is the layer.
type Access struct {
	pulumi.ResourceState

	ClusterName pulumi.StringInput
	Kubeconfig  pulumi.StringOutput // secret
	Provider    *kubernetes.Provider
}

// ForExisting reaches a cluster that is managed elsewhere.
func ForExisting(ctx *pulumi.Context, cluster *settings.Existing) (*Access, error) {
	return newAccess(ctx, pulumi.String(cluster.Name), pulumi.String(cluster.Identity), pulumi.String(cluster.Kubeconfig), nil)
}

func newAccess(ctx *pulumi.Context, name, identity, kubeconfig pulumi.StringInput, needs []pulumi.Resource) (*Access, error) {
	layer := &Access{ClusterName: name, Kubeconfig: pulumi.ToSecret(kubeconfig).(pulumi.StringOutput)}
	err := ctx.RegisterComponentResource("gpuplatform:kubeconfig:Access", "kubeconfig", layer)
	if err != nil {
		return nil, err
	}
	layer.Provider, err = kubernetes.NewProvider(ctx, "kubernetes", &kubernetes.ProviderArgs{
		Kubeconfig: layer.Kubeconfig,
		// Objects are replaced when the cluster is another one, and not when only its address changes.
		ClusterIdentifier: identity,
	}, pulumi.Parent(layer),
		// Every object depends on its provider, so all come after the nodes and rights that they need, and go before them.
		pulumi.DependsOn(needs),
	)
	if err != nil {
		return nil, err
	}
	return layer, ctx.RegisterResourceOutputs(layer, pulumi.Map{})
}
