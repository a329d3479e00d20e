package images

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"gke-gpu-platform/sandbox/kubelet"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/toolchain"
)

// passedToPods matches the user's variables for reaching Hugging Face and pip's index: a mirror, timeouts and certificates. It never matches a token.
var passedToPods = regexp.MustCompile(`^(HF_ENDPOINT|HF_HUB_\w+|PIP_(INDEX_URL|CERT|DEFAULT_TIMEOUT)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE)=`)

// InstallPython installs the pinned environment, unless it is there, and returns the path of its python.
func InstallPython(ctx context.Context, project string) (string, error) {
	path, err := process.Output(exec.CommandContext(ctx, filepath.Join(project, "sandbox/tools/python.sh")))
	return strings.TrimSpace(path), err
}

func (s *Store) python(ctx context.Context) (image kubelet.Image, err error) {
	s.pythonMutex.Lock()
	defer s.pythonMutex.Unlock()
	if s.pythonPath == "" {
		if s.pythonPath, err = InstallPython(ctx, s.Project); err != nil {
			return image, err
		}
	}
	for _, variable := range os.Environ() {
		if passedToPods.MatchString(variable) {
			image.Env = append(image.Env, variable)
		}
	}
	// On a real node each pod downloads its model. Here they share one copy.
	models := kubelet.Mount{Source: filepath.Join(toolchain.Cache(), "models"), Target: "/huggingface-hub"}
	image.Entrypoint, image.Mounts = []string{"python"}, []kubelet.Mount{mountAtOwnPath(toolchain.Cache()), mountAtOwnPath(s.Dir), models}
	image.Env = append(image.Env,
		"PATH="+strings.Join([]string{s.launchers(), filepath.Dir(s.pythonPath), "/usr/local/bin", "/usr/bin", "/bin"}, ":"),
		"HF_HUB_CACHE="+models.Target, "LANG=C.UTF-8",
		// The nodes' GPUs are not real. This tells the trainer that the CPU is meant, where it would otherwise fail for want of a driver.
		"CUDA_VISIBLE_DEVICES=",
		// Several PyTorch processes share few cores, and a thread that spins while it waits takes one from the others.
		"OMP_WAIT_POLICY=PASSIVE",
	)
	if err := os.MkdirAll(s.launchers(), 0o700); err != nil {
		return image, err
	}
	return image, os.MkdirAll(models.Source, 0o700)
}

// withVLLM adds the command `vllm`: the user's own if there is one, or else the stand-in.
func (s *Store) withVLLM(image kubelet.Image) (kubelet.Image, error) {
	source := filepath.Join(s.Project, "sandbox", "vllm")
	command := fmt.Sprintf(`PYTHONPATH=%s${PYTHONPATH:+:$PYTHONPATH} exec python -m vllm_stand_in`, process.ShellWord(source))
	if own, err := exec.LookPath("vllm"); err == nil {
		source, command = filepath.Dir(filepath.Dir(own)), "exec "+process.ShellWord(own)
		// By default vLLM takes 92% of the machine's memory for its cache, and binds a thread to every core.
		image.Env = append(image.Env, "VLLM_CPU_KVCACHE_SPACE=1", "VLLM_CPU_OMP_THREADS_BIND=nobind", "OMP_NUM_THREADS=1")
	}
	image.Entrypoint, image.Mounts = []string{"vllm", "serve"}, append(image.Mounts, mountAtOwnPath(source))
	return image, writeProgram(filepath.Join(s.launchers(), "vllm"), []byte("#!/bin/sh\n"+command+` "$@"`+"\n"))
}

func (s *Store) launchers() string { return filepath.Join(s.Dir, "bin") }
