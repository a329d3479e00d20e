package stack

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// guardAgainstDestroy registers an empty component that depends on everything, so that a destroy has to
// start with it. Protecting only the cluster would let --skip-preview delete all else before it fails,
// and protecting a parent would block every replacement beneath it.
func (p *Platform) guardAgainstDestroy(ctx *pulumi.Context) error {
	// These two layers depend on the Kubernetes provider, which depends on everything on Google Cloud.
	layers := slices.Concat(p.CRDs.Resources(), p.Workloads.Resources())
	var guard pulumi.ResourceState
	err := ctx.RegisterComponentResource("gpuplatform:index:DeletionGuard", "deletion-protection", &guard,
		pulumi.Protect(p.Plan.DeletionProtection), pulumi.DependsOn(layers))
	if err != nil {
		return err
	}
	return ctx.RegisterResourceOutputs(&guard, pulumi.Map{})
}
