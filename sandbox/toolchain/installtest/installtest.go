// Package installtest makes a stand-in for a user's installation of Pulumi, for tests and benchmarks.
package installtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/toolchain"
)

// Pulumi lays out the sandbox's own CLI, language host and Kubernetes provider as Pulumi's installer
// would. A command sees them with home as its PULUMI_HOME and bin on its PATH.
func Pulumi(t testing.TB) (home, bin string) {
	t.Helper()
	home = t.TempDir()
	bin = filepath.Join(home, "bin")
	for _, tool := range []toolchain.Tool{toolchain.Pulumi, toolchain.LanguageHost, toolchain.KubernetesProvider} {
		require.NoError(t, toolchain.Install(t.Context(), tool))
		program, err := tool.Program()
		require.NoError(t, err)
		dir := bin
		if tool.Name == toolchain.KubernetesProvider.Name {
			dir = filepath.Join(home, "plugins", "resource-kubernetes-v"+program.Version)
		}
		require.NoError(t, os.MkdirAll(dir, 0o700))
		_, err = process.Output(exec.Command("cp", program.Path, dir))
		require.NoError(t, err)
	}
	return home, bin
}
