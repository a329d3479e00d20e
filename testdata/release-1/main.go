// Command gke-gpu-platform is the Pulumi program: it reads the settings, builds the layers in order and exports the result.
package main

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/cluster"
	"gke-gpu-platform/crds"
	"gke-gpu-platform/kubeconfig"
	"gke-gpu-platform/nodepools"
	"gke-gpu-platform/operatorimage"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads"
)

func main() { pulumi.Run(program) }

// platform is what the layers hand on to those above them.
type platform struct {
	cluster   *cluster.Cluster // nil on an existing cluster
	access    *kubeconfig.Access
	crds      *crds.CRDs
	workloads *workloads.Workloads
}

func program(ctx *pulumi.Context) error {
	plan, err := readPlan(ctx)
	if err != nil {
		return err
	}

	var p platform
	var inputs workloads.Inputs
	if plan.Google == nil {
		p.access, err = kubeconfig.ForExisting(ctx, plan.Existing)
	} else {
		p.cluster, p.access, err = buildOnGoogle(ctx, plan)
	}
	if err != nil {
		return err
	}
	var ownRepository pulumi.StringInput
	if p.cluster != nil {
		inputs.Buckets, ownRepository = p.cluster.Buckets, p.cluster.ImageRepository
	}

	if p.crds, err = crds.New(ctx, p.access.Provider); err != nil {
		return err
	}
	inputs.Provider, inputs.CRDs = p.access.Provider, p.crds.Resources()
	if plan.Tuning != nil {
		inputs.OperatorImage = operatorimage.Publish(ctx, plan, ownRepository)
	}
	if p.workloads, err = workloads.New(ctx, plan, inputs); err != nil {
		return err
	}

	export(ctx, plan, p)
	return guardAgainstDestroy(ctx, plan, p)
}

func buildOnGoogle(ctx *pulumi.Context, plan *settings.Plan) (*cluster.Cluster, *kubeconfig.Access, error) {
	gke, err := cluster.New(ctx, plan)
	if err != nil {
		return nil, nil, err
	}
	pools, err := nodepools.New(ctx, plan, nodepools.Inputs{ClusterID: gke.ID, NodeAccount: gke.NodeAccount})
	if err != nil {
		return nil, nil, err
	}
	access, err := kubeconfig.ForGKE(ctx, kubeconfig.GKE{
		ID: gke.ID, Name: gke.Name, Endpoint: gke.Endpoint, CACertificate: gke.CACertificate,
		Namespace: plan.Namespaces[0].Name, Needs: slices.Concat(gke.Resources(), pools.Resources()),
	})
	return gke, access, err
}
