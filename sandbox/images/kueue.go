package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/kubelet"
	"gke-gpu-platform/sandbox/toolchain"
)

// Kueue is the real program, which is compiled the first time that a pod needs it.
func Kueue(ctx context.Context) (kubelet.Image, error) {
	return kubelet.Image{
		Entrypoint:       []string{toolchain.Kueue.Path("kueue")},
		Mounts:           []kubelet.Mount{mountAtOwnPath(toolchain.Kueue.Dir())},
		WithoutIsolation: localizeKueue,
	}, toolchain.Install(ctx, toolchain.Kueue)
}

// localizeKueue gives Kueue a copy of its config that has this machine's paths, and keeps its listeners on the pod's loopback address.
func localizeKueue(process *kubelet.Process, ip, dir string) error {
	onMachine := func(path string) string {
		for _, mount := range process.Mounts {
			if rest, inside := strings.CutPrefix(path, mount.Target); inside {
				return mount.Source + rest
			}
		}
		return path
	}
	text, err := os.ReadFile(onMachine(strings.TrimPrefix(process.Command[len(process.Command)-1], "--config=")))
	var config map[string]any
	if err := errors.Join(err, yaml.Unmarshal(text, &config)); err != nil {
		return err
	}
	webhook, hasWebhook := config["webhook"].(map[string]any)
	health, hasHealth := config["health"].(map[string]any)
	certDir, _ := webhook["certDir"].(string)
	probes, _ := health["healthProbeBindAddress"].(string)
	if !hasWebhook || !hasHealth {
		return errors.New("the sandbox needs the sections webhook and health in Kueue's config")
	}
	webhook["host"], webhook["certDir"], health["healthProbeBindAddress"] = ip, onMachine(certDir), ip+probes
	if text, err = yaml.Marshal(config); err != nil {
		return err
	}
	file := filepath.Join(dir, "kueue.yaml")
	process.Command = []string{process.Command[0], "--config=" + file}
	return os.WriteFile(file, text, 0o600)
}
