package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace"
)

const stack = "sandbox"

const nextSteps = `
The sandbox is up. Nothing was created on Google Cloud, and no container runs. Next:
  eval "$(make -s env)"                               # point pulumi and kubectl at the sandbox
  pulumi config set gpuType a100 && pulumi up --yes   # move to another GPU
  kubectl get nodes,pods,mt -o wide
  make down
`

func up(ctx context.Context, w workspace.Workspace) error {
	began := time.Now()
	// After a reboot the clusters' files are there, but their processes are not.
	clusters, err := w.Cloud().List(cloud.Cluster)
	for _, cluster := range clusters {
		_, startErr := w.StartCluster(ctx, cluster.ID)
		err = errors.Join(err, startErr)
	}
	if err := errors.Join(err, selectStack(w)); err != nil {
		return err
	}
	fmt.Println("Running `pulumi up` with a stand-in for Google Cloud")
	if _, err := os.Stat(filepath.Join(w.Project, "bin", "program")); err != nil {
		fmt.Println("It compiles the program and the operator first (about 3 min on two cores, unless Go's cache has them)")
	}
	if err := show(w, "pulumi", "up", "--yes", "--skip-preview"); err != nil {
		return fmt.Errorf("pulumi up: %w", err)
	}
	if err := showCluster(w); err != nil {
		return err
	}
	fmt.Printf("%s\n(%s)\n", nextSteps, time.Since(began).Round(time.Second))
	return nil
}

// selectStack makes the stack and its config file, if they are missing, and selects it.
func selectStack(w workspace.Workspace) error {
	if _, err := os.Stat(toolchain.Pulumi.Dir()); err != nil {
		return errors.New("the sandbox's tools are not installed; run `make up` first")
	}
	if _, err := os.Stat(w.StackFile(stack)); errors.Is(err, fs.ErrNotExist) {
		if err := w.CopyConfig("Pulumi.dev.yaml", stack); err != nil {
			return err
		}
	}
	_, err := process.Output(w.Command("pulumi", "stack", "select", "--create", stack))
	return err
}

func down(w workspace.Workspace) error {
	kept, err := w.Wipe()
	if err != nil {
		return err
	}
	fmt.Println("The sandbox's stacks and clusters are destroyed, and its processes have ended.")
	if len(kept) > 0 {
		fmt.Printf("Kept, since they have objects on a cluster outside the sandbox: %s. Use `pulumi destroy` on them.\n", strings.Join(kept, ", "))
	}
	return nil
}

func show(w workspace.Workspace, program string, args ...string) error {
	cmd := w.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
