// Command sandbox rehearses the platform on this machine; the Makefile runs it as `up`, `env` and
// `down`. Called by another name, through a link, it is the stand-in for the program of that name.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/cgi"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gke-gpu-platform/sandbox/gcp"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/simulator"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace"
)

func main() {
	if err := run(context.Background(), filepath.Base(os.Args[0]), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name string, args []string) error {
	if name == "sandbox" && slices.Equal(args, []string{"try-pod"}) {
		return tryPod()
	}
	if name == "sandbox" && len(args) == 1 {
		return runCommand(ctx, args[0])
	}
	w, err := workspace.FromEnv()
	switch {
	case err != nil:
		return err
	case name == workspace.GCPProvider:
		return gcp.Serve(w)
	case name == workspace.GCloud:
		return gcloud(w, args)
	case name == workspace.AuthPlugin:
		return printCredential(w)
	// The language host runs this for each request to Cloud Monitoring.
	case slices.Equal(args, []string{"serve", "monitoring"}):
		return cgi.Serve(gcp.MonitoringAPI(w))
	// A daemon's third argument is the cluster's folder, by which the process is recognised.
	case len(args) == 3 && args[0] == "simulator":
		return simulator.Run(ctx, w, args[1])
	case len(args) == 3 && args[0] == "kubelet":
		return runKubelet(ctx, w, args[2])
	}
	return errUsage
}

var errUsage = errors.New("usage: sandbox up|env|down")

func runCommand(ctx context.Context, command string) error {
	project, projectErr := toolchain.Checkout()
	self, selfErr := os.Executable()
	if err := errors.Join(projectErr, selfErr); err != nil {
		return err
	}
	// Links are resolved, so that the project has the same path whichever way the shell came to it.
	project, err := filepath.EvalSymlinks(project)
	if err != nil {
		return err
	}
	w := workspace.Workspace{Project: project}
	if err := w.Prepare(self); err != nil {
		return err
	}
	switch command {
	case "up":
		return up(ctx, w)
	case "down":
		return down(w)
	case "env":
		for _, variable := range w.Env() {
			name, value, _ := strings.Cut(variable, "=")
			fmt.Println("export", name+"="+process.ShellWord(value))
		}
		fmt.Println("unset", workspace.StackVariable)
		return selectStack(w)
	}
	return errUsage
}
