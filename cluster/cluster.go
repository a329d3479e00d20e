// Package cluster builds what the stack needs on Google Cloud, apart from node pools:
// APIs, network, identities, the GKE cluster, buckets and the image repository.
package cluster

import (
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/projects"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// Cluster is the layer, with what the layers above need from it.
type Cluster struct {
	pulumi.ResourceState

	ID              pulumi.StringOutput
	Name            pulumi.StringOutput
	Endpoint        pulumi.StringOutput
	CACertificate   pulumi.StringOutput // in base64
	NodeAccount     pulumi.StringOutput
	Buckets         pulumi.StringMap   // by namespace
	ImageRepository pulumi.StringInput // nil unless the stack keeps the operator's image itself
}

// builder holds what every resource of the layer shares.
type builder struct {
	ctx     *pulumi.Context
	plan    *settings.Plan
	google  *settings.Google
	project pulumi.String
	options pulumi.ResourceOption
}

// New builds the layer.
func New(ctx *pulumi.Context, plan *settings.Plan) (*Cluster, error) {
	layer := &Cluster{}
	if err := ctx.RegisterComponentResource("gpuplatform:cluster:Cluster", "cluster", layer); err != nil {
		return nil, err
	}
	b := &builder{ctx: ctx, plan: plan, google: plan.Google, project: pulumi.String(plan.Google.Project), options: pulumi.Parent(layer)}

	apis, err := b.enableAPIs()
	if err != nil {
		return nil, err
	}
	// In a new project, every other call fails until its API is on.
	b.options = pulumi.Composite(b.options, pulumi.DependsOn(apis))

	network, err := b.network()
	if err != nil {
		return nil, err
	}
	account, roles, err := b.nodeAccount()
	if err != nil {
		return nil, err
	}
	gke, err := b.gkeCluster(network, account, roles)
	if err != nil {
		return nil, err
	}
	layer.ID, layer.Name, layer.Endpoint = gke.ID().ToStringOutput(), gke.Name, gke.Endpoint
	layer.CACertificate, layer.NodeAccount = gke.MasterAuth.ClusterCaCertificate().Elem(), account.Email

	if layer.Buckets, err = b.buckets(gke); err != nil {
		return nil, err
	}
	if err := b.letMembersSignIn(); err != nil {
		return nil, err
	}
	if layer.ImageRepository, err = b.imageRepository(); err != nil {
		return nil, err
	}
	return layer, ctx.RegisterResourceOutputs(layer, pulumi.Map{})
}

func (b *builder) enableAPIs() ([]pulumi.Resource, error) {
	var apis []pulumi.Resource
	for _, name := range []string{
		"artifactregistry", "cloudresourcemanager", "compute", "container", "containerfilesystem",
		"iam", "iamcredentials", "logging", "monitoring", "storage",
	} {
		api, err := projects.NewService(b.ctx, name, &projects.ServiceArgs{
			Project: b.project,
			Service: pulumi.String(name + ".googleapis.com"),
			// Other stacks, and the kept buckets, go on needing them.
			DisableOnDestroy: pulumi.Bool(false),
		}, b.options)
		if err != nil {
			return nil, err
		}
		apis = append(apis, api)
	}
	return apis, nil
}

// labels let a bill be split by stack.
func (b *builder) labels() pulumi.StringMap {
	return pulumi.StringMap{"managed-by": pulumi.String("pulumi"), "stack": pulumi.String(b.google.Stack)}
}
