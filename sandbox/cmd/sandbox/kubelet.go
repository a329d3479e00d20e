package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/images"
	"gke-gpu-platform/sandbox/kubelet"
	"gke-gpu-platform/sandbox/podnet"
	"gke-gpu-platform/sandbox/registry"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace"
)

// runKubelet runs the local pods of the cluster in dir.
func runKubelet(ctx context.Context, w workspace.Workspace, dir string) error {
	plane := controlplane.At(dir)
	local, err := plane.LocalPods()
	if err := errors.Join(err, plane.Connect()); err != nil {
		return err
	}
	store := &images.Store{Project: w.Project, Dir: filepath.Join(dir, "images"), Registry: registry.Registry{Cloud: w.Cloud()}}
	options := kubelet.Options{
		Plane: plane, Pull: store.Pull, VolumeDir: w.VolumeDir, Runtime: kubelet.Plain{APIServer: plane.Config.Host},
		SimulatedNote: "No container runs: this cluster was made with " + workspace.PodsVariable + "=simulated.",
	}
	if local.Real() {
		isolated, err := newIsolated()
		if err != nil {
			return err
		}
		isolated.Env, err = isolated.Network.ServeEgress()
		if err := errors.Join(err, isolated.Network.ServeServices(ctx, plane)); err != nil {
			return err
		}
		options.Runtime = isolated
		options.SimulatedNote = "No container runs: the sandbox has local counterparts only of the stack's operator, trainer, RL and LLM images."
	}
	return kubelet.Run(ctx, options)
}

func newIsolated() (isolated kubelet.Isolated, err error) {
	if isolated.Bubblewrap, err = toolchain.Bubblewrap(); err == nil {
		isolated.Network, err = podnet.New()
	}
	return isolated, err
}

// tryPod runs `true` the way that a real pod is run.
func tryPod() error {
	isolated, err := newIsolated()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "try-pod")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	place, err := isolated.Place(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "try"}}, dir)
	if err != nil {
		return err
	}
	var output bytes.Buffer
	code, err := place.Run(kubelet.Process{Command: []string{"/bin/sh", "-c", "true"}, Root: filepath.Join(dir, "root"), Output: &output}, func(int) {})
	if code != 0 {
		return fmt.Errorf("exit code %d: %s", code, output.String())
	}
	return err
}
