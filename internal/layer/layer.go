// Package layer has what the stack's layers share: the ComponentResource that each embeds, and a way to mark secrets.
package layer

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

// Component knows the resources beneath it. Pulumi's Go SDK learns a component's children in the background,
// so DependsOn with the component itself misses those that were registered last.
type Component struct {
	pulumi.ResourceState
	resources []pulumi.Resource
}

// Register makes the component, and calls build with the option that puts a resource beneath it.
func (c *Component) Register(ctx *pulumi.Context, token, name string, build func(parent pulumi.ResourceOption) error) error {
	record := func(args *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
		if _, custom := args.Resource.(pulumi.CustomResource); custom {
			c.resources = append(c.resources, args.Resource)
		}
		return nil
	}
	if err := ctx.RegisterComponentResource(token, name, c, pulumi.Transformations([]pulumi.ResourceTransformation{record})); err != nil {
		return err
	}
	if err := build(pulumi.Parent(c)); err != nil {
		return err
	}
	return ctx.RegisterResourceOutputs(c, pulumi.Map{})
}

// Resources is what to depend on in order to come after the whole layer.
func (c *Component) Resources() []pulumi.Resource { return c.resources }

// SecretIf makes Pulumi encrypt the text in the state if secret is true.
// The text is marked only once it is known, because Pulumi's mocks cannot preview a value that is both secret and unknown.
func SecretIf(secret bool, text pulumi.StringInput) pulumi.StringInput {
	if !secret {
		return text
	}
	return text.ToStringOutput().ApplyT(func(known string) pulumi.StringOutput {
		return pulumi.ToSecret(known).(pulumi.StringOutput)
	}).(pulumi.StringOutput)
}
