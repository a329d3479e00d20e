// Command manifests hands YAML to the Kubernetes provider, as a user's addition to the program might.
package main

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

const manifests = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: default}, data: {key: value}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader, namespace: default}}
`

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		// By its token, since the SDK's own yaml package takes minutes to compile.
		var group pulumi.ResourceState
		return ctx.RegisterRemoteComponentResource("kubernetes:yaml/v2:ConfigGroup", "group", pulumi.Map{"yaml": pulumi.String(manifests)}, &group)
	})
}
