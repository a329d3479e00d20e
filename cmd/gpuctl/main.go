// Command gpuctl works with a deployed stack. It needs a kubeconfig, and nothing else.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/cli/status"
	"gke-gpu-platform/internal/cli/verify"
)

func main() {
	klog.SetLogger(klog.Logger{}) // A command reports its own failures, so the client library need not log them too.
	root := &cobra.Command{
		Use: "gpuctl", Short: "Work with a deployed GPU platform", SilenceUsage: true, SilenceErrors: true,
	}
	connect := cluster.AddFlags(root.PersistentFlags())
	root.AddCommand(status.NewCommand(connect), verify.NewCommand(connect))
	if err := root.ExecuteContext(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
