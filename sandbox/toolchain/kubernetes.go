package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"gke-gpu-platform/sandbox/process"
)

// Kubernetes is etcd, the API server, the scheduler, the controller manager and kubectl.
var Kubernetes = Tool{Name: "kubernetes", Version: "1.34.3", Takes: "30 s", install: installKubernetes}

func installKubernetes(ctx context.Context, tool Tool, into string) error {
	if hasMicromamba() {
		return fromCondaForge(ctx, into, "kubernetes-server="+tool.Version, "kubernetes-client="+tool.Version, "etcd=3.4.16")
	}
	list := exec.CommandContext(ctx, KWOK.Path("kwokctl"), "get", "artifacts", "--runtime", "binary", "--filter", "binary")
	list.Env = append(os.Environ(), "HOME="+into, "KWOK_KUBE_VERSION=v"+tool.Version)
	releases, err := process.Output(list)
	if err != nil {
		return err
	}
	return downloadReleases(ctx, strings.Fields(releases), filepath.Join(into, "bin"))
}

// downloadReleases takes addresses as kwokctl lists them: ARCHIVE#NAME is a file in an archive.
func downloadReleases(ctx context.Context, addresses []string, bin string) error {
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	for _, address := range addresses {
		address, member, _ := strings.Cut(address, "#")
		file := filepath.Join(bin, path.Base(address))
		if member != "etcd" && !strings.HasPrefix(path.Base(address), "kube") {
			continue
		}
		if err := download(ctx, address, file); err != nil {
			return fmt.Errorf("%w; with micromamba on PATH, it is taken from conda-forge instead", err)
		}
		if member != "" {
			unpack := exec.CommandContext(ctx, "tar", "-xzf", file, "-C", bin, "--strip-components=1", "--wildcards", "*/"+member)
			if _, err := process.Output(unpack); err != nil {
				return err
			}
		}
	}
	return nil
}

func download(ctx context.Context, address, to string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", address, response.Status)
	}
	file, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, response.Body)
	return errors.Join(err, file.Close())
}
