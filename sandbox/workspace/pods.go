package workspace

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/images"
	"gke-gpu-platform/sandbox/podnet"
	"gke-gpu-platform/sandbox/process"
)

// PodsVariable chooses between real and simulated pods when a cluster is made.
const PodsVariable = "SANDBOX_PODS"

// MainStack is the stack that `make up` deploys. It alone has real pods by default.
const MainStack = "sandbox"

// LocalPodsFor says which pods run in a new cluster of this stack.
func LocalPodsFor(stack string) (controlplane.LocalPods, error) {
	choice := "simulated"
	if stack == MainStack {
		choice = "real"
	}
	switch cmp.Or(strings.ToLower(strings.TrimSpace(os.Getenv(PodsVariable))), choice) {
	case "real":
		return controlplane.LocalPods{Images: []string{images.Trainer, images.RL, images.LLM}}, nil
	case "simulated":
		return controlplane.LocalPods{}, nil
	}
	return controlplane.LocalPods{}, fmt.Errorf("%s is %q; use real or simulated", PodsVariable, os.Getenv(PodsVariable))
}

// CheckRealPods starts a trivial pod, to find out whether this machine has all that real pods need.
func (w Workspace) CheckRealPods() error {
	cmd, err := w.sandboxCommand("try-pod")
	if err != nil {
		return err
	}
	cmd.SysProcAttr = podnet.UserNamespace()
	if _, err := process.Output(cmd); err != nil {
		return fmt.Errorf("this machine can't run the sandbox's pods, which need bubblewrap and unprivileged user and network namespaces "+
			"(see docs/develop/sandbox.md). Use %s=simulated, with which nothing is served or trained.\nThe cause: %w", PodsVariable, err)
	}
	return nil
}

// BucketDir holds a bucket's files.
func (w Workspace) BucketDir(bucket string) string { return w.Path("volumes", bucket) }

// VolumeDir holds a persistent volume's files. Two volumes of one bucket share it.
func (w Workspace) VolumeDir(volume *corev1.PersistentVolume) string {
	if csi := volume.Spec.CSI; csi != nil && csi.Driver == "gcsfuse.csi.storage.gke.io" {
		return w.BucketDir(csi.VolumeHandle)
	}
	return w.Path("volumes", volume.Name)
}
