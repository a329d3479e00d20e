// Package images holds what this machine has in place of the stack's own container images.
package images

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/kubelet"
	"gke-gpu-platform/sandbox/registry"
	"gke-gpu-platform/sandbox/toolchain"
)

// The program's default images. One Python environment, with the trainer image's libraries, stands in for all three.
const (
	Trainer = "axolotlai/axolotl:0.18.0-py3.12-cu130-2.12.0"
	RL      = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"
	LLM     = "vllm/vllm-openai:v0.30.0"
)

// Store prepares the local counterparts for one cluster.
type Store struct {
	// Project is the checkout, and Dir a folder of the store's own.
	Project, Dir string
	Registry     registry.Registry

	pythonMutex sync.Mutex
	pythonPath  string
}

// Pull returns the counterpart of a local pod's image.
func (s *Store) Pull(ctx context.Context, pod *corev1.Pod, image string) (kubelet.Image, error) {
	if controlplane.RunsOperatorsBinary(pod) {
		return s.operator(ctx, image)
	}
	if controlplane.IsKueue(pod) {
		return Kueue(ctx)
	}
	python, err := s.python(ctx)
	// Any tag of the LLM's repository matches, since a cluster keeps the image tags that it was made with.
	if repository, _, _ := strings.Cut(LLM, ":"); err == nil && strings.HasPrefix(image, repository+":") {
		return s.withVLLM(python)
	}
	return python, err
}

// operator takes the binary from the image in the local registry. Any other image cannot be pulled, so the checkout's own
// operator is built in its place. An image on a .invalid host fails instead, which lets tests rehearse a failed pull.
func (s *Store) operator(ctx context.Context, image string) (kubelet.Image, error) {
	if host, _, _ := strings.Cut(image, "/"); strings.HasSuffix(host, ".invalid") {
		return kubelet.Image{}, fmt.Errorf("lookup %s: no such host", host)
	}
	dir := filepath.Join(s.Dir, fmt.Sprintf("%.8x", sha256.Sum256([]byte(image))))
	binary := filepath.Join(dir, "operator")
	pulled := kubelet.Image{Entrypoint: []string{binary}, Mounts: []kubelet.Mount{mountAtOwnPath(dir)}}
	if _, err := os.Stat(binary); err == nil {
		return pulled, nil
	}
	files, err := s.Registry.Files(image)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		log.Print("the operator's image is not in the local registry; building cmd/operator in its place")
		return pulled, BuildOperator(ctx, s.Project, binary)
	case err != nil:
		return pulled, err
	case files["operator"] == nil:
		return pulled, errors.New("the image has no /operator")
	}
	return pulled, writeProgram(binary, files["operator"])
}

// BuildOperator compiles a checkout's operator.
func BuildOperator(ctx context.Context, project, binary string) error {
	return toolchain.Go(ctx, project, "build", "-o", binary, "./cmd/operator")
}

func mountAtOwnPath(dir string) kubelet.Mount {
	return kubelet.Mount{Source: dir, Target: dir, ReadOnly: true}
}

// writeProgram writes a temporary file and renames it, so that nothing can start a half-written program.
func writeProgram(path string, contents []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "partial-*")
	if err != nil {
		return err
	}
	_, err = file.Write(contents)
	if err := errors.Join(err, file.Chmod(0o700), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
