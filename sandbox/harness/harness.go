// Package harness gives an end-to-end test a sandbox of its own, on a copy of the project.
package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/registry"
	"gke-gpu-platform/sandbox/simulator"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace"
)

// ProjectID is the Google Cloud project of the stacks that a test makes.
const ProjectID = workspace.ProjectID

// Sandbox has its own backend, cloud and registry. Its processes end with the test.
type Sandbox struct {
	workspace.Workspace
	// Env is added to the environment of every command.
	Env []string

	t       testing.TB
	devFile []byte // Pulumi.dev.yaml as it is in the checkout
}

// New copies the project and prepares a sandbox in the copy. Its dev stack keeps the model awake, until LetModelSleep.
func New(t testing.TB) *Sandbox {
	t.Helper()
	require.NoError(t, toolchain.Install(t.Context(), toolchain.All...))
	checkout, err := toolchain.Checkout()
	require.NoError(t, err)
	project, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	s := &Sandbox{Workspace: workspace.Workspace{Project: project}, t: t}
	require.NoError(t, buildAndCopy(t.Context(), checkout, project))
	s.keepModelAwake()
	require.NoError(t, s.Prepare(filepath.Join(project, "bin", "sandbox")))
	t.Cleanup(func() { assert.NoError(t, s.RemoveClusters()) })
	return s
}

// buildAndCopy builds in the checkout before it copies, so that each copy has its binaries and need not link them again.
func buildAndCopy(ctx context.Context, checkout, to string) error {
	unlock, err := process.Lock(filepath.Join(checkout, "bin", "harness.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	for _, args := range [][]string{{"-C", "sandbox", "-o", "../bin/", "./cmd/sandbox", "./cmd/pulumi-language-go"}, {"-o", "bin/program.exe"}} {
		if err := toolchain.Go(ctx, checkout, append([]string{"build"}, args...)...); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(checkout)
	if err != nil {
		return err
	}
	args := []string{"-R", "-t", to}
	for _, entry := range entries {
		private := []string{".git", ".sandbox", ".mypy_cache", "dist", "Pulumi.sandbox.yaml", "kubeconfig.yaml"}
		if !slices.Contains(private, entry.Name()) {
			args = append(args, filepath.Join(checkout, entry.Name()))
		}
	}
	// cp does the copying, since Linux refuses to run a binary while this process, or a fork of it, has it open for writing.
	_, err = process.Output(exec.Command("cp", args...))
	return err
}

func (s *Sandbox) command(program string, args ...string) *exec.Cmd {
	cmd := s.Command(program, args...)
	cmd.Env = append(append(cmd.Env, "PULUMI_NON_INTERACTIVE=true", "NO_COLOR=1", workspace.PodsVariable+"="), s.Env...)
	return cmd
}

// Run runs a program in the project, and returns what it wrote to stdout and stderr.
func (s *Sandbox) Run(program string, args ...string) (string, error) {
	return s.start(program, args...).Wait()
}

// Must is Run, and fails the test if the program fails.
func (s *Sandbox) Must(program string, args ...string) string {
	s.t.Helper()
	output, err := s.Run(program, args...)
	require.NoError(s.t, err, output)
	return output
}

// Resources returns all that is in the stand-in cloud.
func (s *Sandbox) Resources() []cloud.Resource {
	resources, err := s.Cloud().List("")
	require.NoError(s.t, err)
	return resources
}

// DeleteByHand removes a resource behind Pulumi's back. A pool's nodes then drain.
func (s *Sandbox) DeleteByHand(r cloud.Resource) {
	if r.Type == cloud.Cluster {
		require.NoError(s.t, s.RemoveCluster(r.ID))
	}
	require.NoError(s.t, s.Cloud().Remove(r.Type, r.ID))
}

// SetFaults switches these faults on, and all others off.
func (s *Sandbox) SetFaults(faults cloud.Faults) { require.NoError(s.t, s.Cloud().SetFaults(faults)) }

// AwaitHeld returns once a creation of this type is waiting on Faults.HoldCreate.
func (s *Sandbox) AwaitHeld(resourceType string) {
	s.t.Helper()
	marker := s.Cloud().HeldMarker(resourceType)
	require.NoError(s.t, os.RemoveAll(marker))
	require.Eventually(s.t, func() bool {
		_, err := os.Stat(marker)
		return !errors.Is(err, fs.ErrNotExist)
	}, 5*time.Minute, 50*time.Millisecond, "no creation of %s was held", resourceType)
}

// PlainCluster starts a cluster that is not GKE: one CPU node, and untainted nodes of one GPU each.
func (s *Sandbox) PlainCluster(gpuNodes int, gpuNodeLabels map[string]string) *controlplane.Plane {
	s.t.Helper()
	plane, err := s.StartCluster(s.t.Context(), "plain-"+rand.String(5), "")
	require.NoError(s.t, err)
	for i := range gpuNodes + 1 {
		name := fmt.Sprint("node-", i)
		labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
		amounts := corev1.ResourceList{
			"cpu": resource.MustParse("12"), "memory": resource.MustParse("96Gi"),
			"ephemeral-storage": resource.MustParse("200Gi"), "pods": resource.MustParse("110"),
		}
		if i > 0 {
			maps.Copy(labels, gpuNodeLabels)
			amounts[simulator.GPU] = resource.MustParse("1")
		}
		_, err := plane.Client.CoreV1().Nodes().Create(s.t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
			Status:     corev1.NodeStatus{Capacity: amounts, Allocatable: amounts},
		}, metav1.CreateOptions{})
		require.NoError(s.t, err)
	}
	return plane
}

// Images returns the references that were pushed to the stand-in registry.
func (s *Sandbox) Images() []string { return registry.Registry{Cloud: s.Cloud()}.Images() }

// ImageFiles returns a pushed image's files by their paths, without the leading slash.
func (s *Sandbox) ImageFiles(reference string) map[string][]byte {
	files, err := registry.Registry{Cloud: s.Cloud()}.Files(reference)
	require.NoError(s.t, err)
	return files
}
