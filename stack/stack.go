// Package stack is the whole platform as a library: it checks the config, builds the layers in order and exports the outputs.
// It is not a component resource, since a parent would change the URN of everything in users' stacks.
package stack

import (
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/cluster"
	"gke-gpu-platform/crds"
	"gke-gpu-platform/internal/image"
	"gke-gpu-platform/kubeconfig"
	"gke-gpu-platform/monitoring"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads"
)

// Config is the stack's config as a Go value.
type Config = settings.Config

// Platform is what was built, for a program that adds resources of its own.
type Platform struct {
	Plan      *settings.Plan
	Cluster   *cluster.Cluster // nil on an existing cluster
	Provider  *kubernetes.Provider
	Access    *kubeconfig.Access
	CRDs      *crds.CRDs
	Workloads *workloads.Workloads
	// Monitoring is nil on an existing cluster.
	Monitoring *monitoring.Monitoring
}

// Run builds the platform from the stack's config. It refuses keys that it does not know, other than the program's ownKeys.
func Run(ctx *pulumi.Context, ownKeys ...string) (*Platform, error) {
	return build(ctx, settings.Source{OwnKeys: ownKeys})
}

// New builds the platform from a typed config, with the same defaults and checks. The stack's config still gives the
// gcp: keys. Any key of the platform's in it would be ignored, and so is refused unless it is one of the program's ownKeys.
func New(ctx *pulumi.Context, config Config, ownKeys ...string) (*Platform, error) {
	return build(ctx, settings.Source{Typed: &config, OwnKeys: ownKeys})
}

func build(ctx *pulumi.Context, source settings.Source) (*Platform, error) {
	plan, err := readPlan(ctx, source)
	if err != nil {
		return nil, err
	}
	target, err := targets[plan.Target().Kind](ctx, plan)
	if err != nil {
		return nil, err
	}
	p := &Platform{Plan: plan, Cluster: target.cluster, Access: target.access, Provider: target.access.Provider}
	if p.CRDs, err = crds.New(ctx, p.Provider, plan.DefaultPool); err != nil {
		return nil, err
	}
	inputs := workloads.Inputs{Provider: p.Provider, CRDs: p.CRDs.Resources(), Buckets: target.buckets}
	if p.Cluster != nil {
		inputs.Public = (*workloads.PublicAddress)(p.Cluster.Public)
	}
	if plan.Tuning != nil {
		inputs.OperatorImage = image.Publish(ctx, plan, target.imageRepository)
	}
	if p.Workloads, err = workloads.New(ctx, plan, inputs); err != nil {
		return nil, err
	}
	if err := target.finish(ctx, p); err != nil {
		return nil, err
	}
	p.export(ctx, target)
	warnOfLosses(ctx, target)
	return p, p.guardAgainstDestroy(ctx, target.topLayer)
}
