// Package cluster builds what the stack needs on Google Cloud, apart from node pools:
// APIs, network, identities, the GKE cluster, buckets and the image repository.
package cluster

import (
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/organizations"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/projects"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// Cluster is the layer, with what the layers above need from it.
type Cluster struct {
	layer.Component

	ID              pulumi.StringOutput
	Name            pulumi.StringOutput
	Endpoint        pulumi.StringOutput
	CACertificate   pulumi.StringOutput // in base64
	NodeAccount     pulumi.StringOutput
	ProjectNumber   pulumi.StringOutput
	Buckets         pulumi.StringMap   // by namespace
	ImageRepository pulumi.StringInput // nil unless the stack keeps the operator's image itself
	Public          *PublicAddress     // nil unless the gateway is public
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
	if plan.Google.Network.Existing != nil {
		if err := lookUpSubnet(ctx, plan); err != nil {
			return nil, err
		}
	}
	cluster := &Cluster{}
	return cluster, cluster.Register(ctx, "gpuplatform:cluster:Cluster", "cluster", func(parent pulumi.ResourceOption) error {
		b := &builder{ctx: ctx, plan: plan, google: plan.Google, project: pulumi.String(plan.Google.Project), options: parent}
		return b.build(cluster)
	})
}

func (b *builder) build(cluster *Cluster) error {
	apis, err := b.enableAPIs()
	if err != nil {
		return err
	}
	// In a new project, every other call fails until its API is on.
	b.options = pulumi.Composite(b.options, pulumi.DependsOn(apis))

	network, err := b.network()
	if err != nil {
		return err
	}
	account, roles, err := b.nodeAccount()
	if err != nil {
		return err
	}
	gke, err := b.gkeCluster(network, account, roles)
	if err != nil {
		return err
	}
	cluster.ID, cluster.Name, cluster.Endpoint = gke.ID().ToStringOutput(), gke.Name, gke.Endpoint
	cluster.CACertificate, cluster.NodeAccount = gke.MasterAuth.ClusterCaCertificate().Elem(), account.Email

	// The Workload Identity pool exists only once a cluster does. Waiting for the cluster's ID also keeps a first preview from calling Google.
	projectID := gke.ID().ApplyT(func(pulumi.ID) string { return b.google.Project }).(pulumi.StringOutput)
	cluster.ProjectNumber = organizations.LookupProjectOutput(b.ctx, organizations.LookupProjectOutputArgs{ProjectId: projectID}).Number()

	if cluster.Buckets, err = b.buckets(cluster.ProjectNumber); err != nil {
		return err
	}
	if cluster.ImageRepository, err = b.imageRepository(); err != nil {
		return err
	}
	if cluster.Public, err = b.publicAddress(); err != nil {
		return err
	}
	return b.letMembersSignIn()
}

func (b *builder) enableAPIs() ([]pulumi.Resource, error) {
	var apis []pulumi.Resource
	names := []string{
		"artifactregistry", "cloudresourcemanager", "compute", "container", "containerfilesystem",
		"iam", "iamcredentials", "logging", "monitoring", "storage",
	}
	if b.google.Budget != nil {
		names = append(names, "billingbudgets")
	}
	for _, name := range names {
		api, err := projects.NewService(b.ctx, name, &projects.ServiceArgs{
			Project: b.project,
			Service: pulumi.String(name + ".googleapis.com"),
			// Other stacks in the project, and the buckets that outlive this stack, still need the APIs.
			DisableOnDestroy: pulumi.Bool(false),
		}, b.options)
		if err != nil {
			return nil, err
		}
		apis = append(apis, api)
	}
	return apis, nil
}

func (b *builder) labels() pulumi.StringMap { return pulumi.ToStringMap(b.plan.GoogleLabels()) }
