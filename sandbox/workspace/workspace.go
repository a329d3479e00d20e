// Package workspace is the sandbox's one folder of state, .sandbox in the project: its layout, the
// environment that points pulumi and kubectl at it, and the clusters that run from it.
package workspace

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace/layout"
)

// The sandbox command is also each of these programs, by the name it is called under.
const (
	GCPProvider = "pulumi-resource-gcp"
	AuthPlugin  = "gke-gcloud-auth-plugin"
	GCloud      = "gcloud"
)

// GCPVersion is the version of pulumi-gcp whose behaviour the stand-in follows.
const GCPVersion = "7.38.0+stand-in"

// Workspace is the sandbox of the project at an absolute path.
type Workspace struct{ Project string }

// FromEnv returns the workspace whose Env this process has.
func FromEnv() (Workspace, error) {
	project, err := layout.ProjectFromEnv()
	return Workspace{Project: project}, err
}

// Path joins names onto the state folder.
func (w Workspace) Path(names ...string) string { return layout.Path(w.Project, names...) }

// Cloud is the stand-in for the Google Cloud account.
func (w Workspace) Cloud() cloud.Cloud { return layout.Cloud(w.Project) }

// StackVariable has to be unset: even when empty, it overrides `pulumi stack select`.
const StackVariable = "PULUMI_STACK"

// TokenVariable may hold a service account's token. The stand-in for GKE's auth plugin then signs in with it, and not as the administrator.
const TokenVariable = "SANDBOX_TOKEN"

// Env returns the variables, as NAME=VALUE, that keep pulumi and kubectl inside the sandbox.
func (w Workspace) Env() []string {
	path := os.Getenv("PATH")
	if folders := filepath.SplitList(path); len(folders) == 0 || folders[0] != w.Path("bin") {
		path = w.Path("bin") + string(filepath.ListSeparator) + path
	}
	return []string{
		layout.ProjectVariable + "=" + w.Project,
		toolchain.CacheVariable + "=" + toolchain.Cache(),
		toolchain.OwnHomeVariable + "=" + toolchain.OwnHome(),
		"PATH=" + path,
		"KUBECONFIG=" + w.Kubeconfig(),
		"KUBECACHEDIR=" + w.Path("kube-cache"),
		"PULUMI_HOME=" + w.Path("pulumi"),
		"PULUMI_CREDENTIALS_PATH=" + w.Path("pulumi"),
		"PULUMI_BACKEND_URL=" + (&url.URL{Scheme: "file", Path: w.Path("backend")}).String(),
		"PULUMI_CONFIG_PASSPHRASE=sandbox",
		"PULUMI_SKIP_UPDATE_CHECK=true",
		// Together these keep Google's real provider out, wherever it is installed.
		"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
		"PULUMI_IGNORE_AMBIENT_PLUGINS=true",
	}
}

// Prepare lays the folder out, with links to the tools and to self, the sandbox command, and to the language host beside it.
func (w Workspace) Prepare(self string) error {
	const kubernetesProvider, languageHost = "pulumi-resource-kubernetes", "pulumi-language-go"
	plugin := func(kind, version, program string) string {
		return w.Path("pulumi", "plugins", kind+"-v"+version, program)
	}
	cli, cliErr := toolchain.Pulumi.Program()
	provider, providerErr := toolchain.KubernetesProvider.Program()
	if err := errors.Join(cliErr, providerErr, w.removeGooglesPlugin()); err != nil {
		return err
	}
	// The provider's folder has the version that the program asks for, whichever one the link leads to.
	for link, target := range map[string]string{
		w.Path("bin", "pulumi"):   cli.Path,
		w.Path("bin", "kubectl"):  toolchain.Kubernetes.Path("kubectl"),
		w.Path("bin", AuthPlugin): self,
		w.Path("bin", GCloud):     self,

		plugin("resource-gcp", GCPVersion, GCPProvider):                                         self,
		plugin("language-go", toolchain.LanguageHost.Version, languageHost):                     filepath.Join(filepath.Dir(self), languageHost),
		plugin("resource-kubernetes", toolchain.KubernetesProvider.Version, kubernetesProvider): provider.Path,
	} {
		if current, _ := os.Readlink(link); current == target {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.RemoveAll(link), os.Symlink(target, link)); err != nil {
			return fmt.Errorf("prepare the sandbox: %w", err)
		}
	}
	return os.MkdirAll(w.Path("backend"), 0o700)
}

// removeGooglesPlugin undoes a `pulumi plugin install` in the sandbox's shell, which would let a rehearsal reach the real cloud.
func (w Workspace) removeGooglesPlugin() (err error) {
	plugins, _ := os.ReadDir(w.Path("pulumi", "plugins"))
	for _, plugin := range plugins {
		if version, isGoogles := strings.CutPrefix(plugin.Name(), "resource-gcp-v"); isGoogles && version != GCPVersion {
			err = errors.Join(err, os.RemoveAll(w.Path("pulumi", "plugins", plugin.Name())))
		}
	}
	return err
}
