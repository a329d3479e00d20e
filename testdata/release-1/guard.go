package main

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// guardAgainstDestroy registers an empty component that depends on everything, so that a destroy has to
// start with it. Protecting only the cluster would let --skip-preview delete all else before it fails,
// and protecting a parent would block every replacement beneath it.
func guardAgainstDestroy(ctx *pulumi.Context, plan *settings.Plan, p platform) error {
	// Through the Kubernetes provider, these two depend on all that is on Google Cloud.
	layers := slices.Concat(p.crds.Resources(), p.workloads.Resources())
	var guard pulumi.ResourceState
	err := ctx.RegisterComponentResource("gpuplatform:index:DeletionGuard", "deletion-protection", &guard,
		pulumi.Protect(plan.DeletionProtection), pulumi.DependsOn(layers))
	if err != nil {
		return err
	}
	return ctx.RegisterResourceOutputs(&guard, pulumi.Map{})
}
