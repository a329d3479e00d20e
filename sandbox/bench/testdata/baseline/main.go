// Command baseline is about the least that a GKE program does: a cluster, a pool, a provider and a namespace.
package main

import (
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/container"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const kubeconfig = `{"apiVersion": "v1", "kind": "Config", "current-context": "gke",
"contexts": [{"name": "gke", "context": {"cluster": "gke", "user": "gke"}}],
"clusters": [{"name": "gke", "cluster": {"server": "https://%s", "certificate-authority-data": "%s"}}],
"users": [{"name": "gke", "user": {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1",
  "command": "gke-gcloud-auth-plugin", "provideClusterInfo": true}}}]}`

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		cluster, err := container.NewCluster(ctx, "baseline", &container.ClusterArgs{
			Project: pulumi.String("sandbox-project"), Location: pulumi.String("us-central1-a"),
		})
		if err != nil {
			return err
		}
		pool, err := container.NewNodePool(ctx, "baseline", &container.NodePoolArgs{Cluster: cluster.ID()},
			pulumi.IgnoreChanges([]string{"nodeConfig"}))
		if err != nil {
			return err
		}
		provider, err := kubernetes.NewProvider(ctx, "baseline", &kubernetes.ProviderArgs{
			Kubeconfig: pulumi.Sprintf(kubeconfig, cluster.Endpoint, cluster.MasterAuth.ClusterCaCertificate().Elem()),
		}, pulumi.DependsOn([]pulumi.Resource{pool}))
		if err != nil {
			return err
		}
		_, err = corev1.NewNamespace(ctx, "baseline", nil, pulumi.Provider(provider))
		return err
	})
}
