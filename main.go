// Command gke-gpu-platform is the Pulumi program. Package stack does the work, so that other programs can import it.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/stack"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	_, err := stack.Run(ctx)
	return err
}
