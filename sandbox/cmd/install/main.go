// Command install puts the sandbox's tools into the per-user cache. It is apart from the sandbox
// command so that it can say what lies ahead before anything large is compiled.
package main

import (
	"context"
	"fmt"
	"os"

	"gke-gpu-platform/sandbox/toolchain"
)

func main() {
	if err := toolchain.Install(context.Background(), toolchain.All...); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
