// Command pulumi-resource-kubernetes is Pulumi's real Kubernetes provider. Its own main package
// needs generated files that the Go module lacks; only code generators read them.
package main

import (
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

func main() {
	provider.Serve("kubernetes", version.Version, []byte("{}"), nil)
}
