// Package v2 holds what the install puts in place of kinds.go in the Kubernetes SDK's yaml/v2 package.
// The original gives each kind its own Go type, for which it imports some 60 packages: six minutes
// of compiling on two cores. The provider uses none of those types, only the resources' tokens.
package v2

import (
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// RegisterResource registers one object of a manifest or a Helm chart.
func RegisterResource(ctx *pulumi.Context, apiVersion, kind, name string, object pulumi.Input, options ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
	if !strings.Contains(apiVersion, "/") {
		apiVersion = "core/" + apiVersion
	}
	var resource pulumi.CustomResourceState
	return &resource, ctx.RegisterResource("kubernetes:"+apiVersion+":"+kind, name, object, &resource, options...)
}
