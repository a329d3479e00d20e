package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/term"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/tour"
	"gke-gpu-platform/sandbox/workspace"
)

const stack = workspace.MainStack

func up(ctx context.Context, w workspace.Workspace) error {
	began, onTerminal := time.Now(), term.IsTerminal(int(os.Stdout.Fd()))
	if err := startClusters(ctx, w); err != nil {
		return err
	}
	fmt.Println("Running `pulumi up` with a stand-in for Google Cloud")
	if _, err := os.Stat(filepath.Join(w.Project, "bin", "program.exe")); err != nil {
		fmt.Println("It compiles the program and the operator first (about 3 min on two cores, unless Go's cache has them)")
	}
	if err := update(w, onTerminal); err != nil {
		return fmt.Errorf("pulumi up: %w", err)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	err := tour.Show(ctx, w, tour.Options{Began: began, OnTerminal: onTerminal})
	if ctx.Err() != nil {
		return errors.New("interrupted. The stack keeps running: `make up` goes on waiting for it, and `make down` stops it")
	}
	return err
}

// startClusters brings back the clusters whose processes ended with a reboot, and selects the stack.
// If the stack has no cluster yet, it makes sure that one can be made before Pulumi starts on it.
func startClusters(ctx context.Context, w workspace.Workspace) error {
	clusters, err := w.Cloud().List(cloud.Cluster)
	exists := false
	for _, cluster := range clusters {
		_, startErr := w.StartCluster(ctx, cluster.ID, cluster.Stack)
		err, exists = errors.Join(err, startErr), exists || cluster.Stack == stack
	}
	if err := errors.Join(err, selectStack(w)); err != nil || exists {
		return err
	}
	local, err := workspace.LocalPodsFor(stack)
	if err != nil || !local.Real() {
		return err
	}
	if err := w.CheckRealPods(); err != nil {
		return err
	}
	return chooseSmallModel(w)
}

var updateSummary = regexp.MustCompile(`(?m)^(Diagnostics|Resources):`)

// update shows all of Pulumi's output on a terminal or after a failure, and otherwise only its end.
func update(w workspace.Workspace, onTerminal bool) error {
	cmd := w.Command("pulumi", "up", "--yes", "--skip-preview", "--suppress-outputs")
	if onTerminal {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		return cmd.Run()
	}
	output, err := cmd.CombinedOutput()
	if at := updateSummary.FindIndex(output); err == nil && at != nil {
		output = output[at[0]:]
	}
	fmt.Print(strings.ReplaceAll(string(output), "\n\n", "\n"))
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
