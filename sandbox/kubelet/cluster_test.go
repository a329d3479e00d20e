//go:build e2e

package kubelet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/images"
	"gke-gpu-platform/sandbox/kubelet"
	"gke-gpu-platform/sandbox/podnet"
	"gke-gpu-platform/sandbox/toolchain"
)

// TestMain starts the tests again in a user namespace, as the sandbox starts its kubelet.
func TestMain(m *testing.M) {
	const inside = "IN_USER_NAMESPACE"
	if os.Getenv(inside) != "" {
		os.Exit(m.Run())
	}
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env, again.SysProcAttr, again.Stdout, again.Stderr = append(os.Environ(), inside+"=1"), podnet.UserNamespace(), os.Stdout, os.Stderr
	if err := again.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// cluster has one node, and a kubelet that runs pods of the RL image.
type cluster struct {
	*testing.T
	plane   *controlplane.Plane
	volumes string
}

func newCluster(t *testing.T) (c cluster, restartKubelet func()) {
	dir := filepath.Join(t.TempDir(), "my team's work")
	plane, err := controlplane.Start(t.Context(), dir, controlplane.LocalPods{Images: []string{images.RL}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	c = cluster{t, plane, t.TempDir()}

	checkout, checkoutErr := toolchain.Checkout()
	bubblewrap, bubblewrapErr := toolchain.Bubblewrap()
	network, err := podnet.New()
	require.NoError(t, errors.Join(checkoutErr, bubblewrapErr, err))
	egress, err := network.ServeEgress()
	require.NoError(t, errors.Join(err, network.ServeServices(t.Context(), plane)))
	options := kubelet.Options{
		Plane: plane, Runtime: kubelet.Isolated{Bubblewrap: bubblewrap, Network: network, Env: egress}, SimulatedNote: "No container runs.",
		Pull:      (&images.Store{Project: checkout, Dir: filepath.Join(dir, "images")}).Pull,
		VolumeDir: func(*corev1.PersistentVolume) string { return c.volumes },
	}
	stop := func() {}
	restartKubelet = func() {
		stop()
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan error)
		go func() { ended <- kubelet.Run(ctx, options) }()
		stop = func() { cancel(); assert.NoError(t, <-ended) }
	}
	restartKubelet()
	t.Cleanup(func() { stop() })
	c.addNode("node")
	return c, restartKubelet
}

func (c cluster) run(name string, body func(c cluster)) {
	c.Run(name, func(t *testing.T) { body(cluster{t, c.plane, c.volumes}) })
}

func (c cluster) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.Context(), toolchain.Kubernetes.Path("kubectl"), args...)
	cmd.Env = []string{"KUBECONFIG=" + c.plane.Kubeconfig, "HOME=" + filepath.Dir(c.plane.Kubeconfig)}
	return cmd
}

func (c cluster) kubectl(words string) string {
	c.Helper()
	output, err := c.command(strings.Fields(words)...).CombinedOutput()
	require.NoError(c, err, string(output))
	return string(output)
}

func (c cluster) create(manifest string) {
	c.Helper()
	cmd := c.command("create", "--validate=false", "-f-")
	cmd.Stdin = strings.NewReader(manifest)
	output, err := cmd.CombinedOutput()
	require.NoError(c, err, string(output))
}

func (c cluster) addNode(name string) {
	c.create(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {name: %[1]s}}, status: {allocatable: {pods: 110}}}`, name))
}

// pod runs a shell script. The other arguments are more fields of the pod's spec and of its container, in YAML.
func (c cluster) pod(name, script, spec, container string) {
	c.Helper()
	c.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {name: %[1]s}},
  spec: {containers: [{name: main, image: %q, command: [sh, -c], args: [%q], %s}], %s}}`, name, images.RL, script, container, spec))
}

// await repeats a kubectl command until its output holds the text.
func (c cluster) await(words, want string) {
	c.Helper()
	var output []byte
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if output, _ = c.command(strings.Fields(words)...).CombinedOutput(); strings.Contains(string(output), want) {
			return
		}
	}
	require.Contains(c, string(output), want, c.kubectl("get pods,events"))
}

func (c cluster) awaitStatus(pod, path, want string) {
	c.Helper()
	c.await("get pod "+pod+" -ojsonpath=<{.status."+path+"}>", "<"+want+">")
}

func (c cluster) awaitFile(name, want string) {
	c.Helper()
	require.EventuallyWithT(c, func(t *assert.CollectT) {
		text, _ := os.ReadFile(filepath.Join(c.volumes, name))
		assert.Equal(t, want, string(text))
	}, time.Minute, 50*time.Millisecond)
}
