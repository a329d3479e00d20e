package stack

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// guardAgainstDestroy registers an empty component that depends on everything, so that a destroy has to
// start with it. Protecting only the cluster would let --skip-preview delete all else before it fails,
// and protecting a parent would block every replacement beneath it.
func (p *Platform) guardAgainstDestroy(ctx *pulumi.Context, topLayer []pulumi.Resource) error {
	// These layers depend on the Kubernetes provider, which depends on the cluster and all that goes with it.
	layers := slices.Concat(p.CRDs.Resources(), p.Workloads.Resources(), topLayer)
	var guard pulumi.ResourceState
	err := ctx.RegisterComponentResource("gpuplatform:index:DeletionGuard", "deletion-protection", &guard,
		pulumi.Protect(p.Plan.DeletionProtection), pulumi.DependsOn(layers))
	if err != nil {
		return err
	}
	return ctx.RegisterResourceOutputs(&guard, pulumi.Map{})
}
