// Package kubeconfig makes the stack's kubeconfig, and the provider that every Kubernetes object uses.
package kubeconfig

import (
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// Access is the layer.
type Access struct {
	layer.Component

	ClusterName pulumi.StringInput
	Kubeconfig  pulumi.StringOutput // secret
	Provider    *kubernetes.Provider
}

// ForExisting reaches a cluster that is managed elsewhere.
func ForExisting(ctx *pulumi.Context, cluster *settings.Existing) (*Access, error) {
	return newAccess(ctx, pulumi.String(cluster.Name), pulumi.String(cluster.Identity), pulumi.String(cluster.Kubeconfig), nil)
}

func newAccess(ctx *pulumi.Context, name, identity, kubeconfig pulumi.StringInput, needs []pulumi.Resource) (*Access, error) {
	secret := layer.SecretIf(true, kubeconfig).ToStringOutput()
	access := &Access{ClusterName: name, Kubeconfig: secret}
	return access, access.Register(ctx, "gpuplatform:kubeconfig:Access", "kubeconfig", func(parent pulumi.ResourceOption) (err error) {
		access.Provider, err = kubernetes.NewProvider(ctx, "kubernetes", &kubernetes.ProviderArgs{
			Kubeconfig: secret,
			// Objects are replaced when the cluster is another one, and not when only its address changes.
			ClusterIdentifier: identity,
			// A negative rate turns off the client's own limit of 50 calls a second, on which a stack with many teams would wait for minutes.
			// Pulumi's --parallel still bounds the calls in flight, and the API server queues what it can't take.
			KubeClientSettings: kubernetes.KubeClientSettingsArgs{Qps: pulumi.Float64(-1)},
		}, parent,
			// Every Kubernetes object depends on its provider, so each is created after the nodes and IAM grants that it needs, and deleted before them.
			pulumi.DependsOn(needs),
		)
		return err
	})
}
