//go:build e2e

package installtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
	"gke-gpu-platform/sandbox/toolchain"
)

func TestAnInstalledPulumiIsUsedAndOnlyReadButNeverItsGooglePlugin(t *testing.T) {
	home, bin := Pulumi(t)
	plantGooglePlugin := func(home string) {
		for _, dir := range []string{filepath.Join(home, "plugins", "resource-gcp-v9.0.0"), bin} {
			require.NoError(t, os.MkdirAll(dir, 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "pulumi-resource-gcp"), []byte("#!/bin/sh\nexit 1\n"), 0o700))
		}
	}
	plantGooglePlugin(home)
	cache := t.TempDir()
	for _, tool := range []toolchain.Tool{toolchain.KWOK, toolchain.Kubernetes} {
		require.NoError(t, toolchain.Install(t.Context(), tool))
		require.NoError(t, os.Symlink(tool.Dir(), filepath.Join(cache, filepath.Base(tool.Dir()))))
	}
	t.Setenv(toolchain.CacheVariable, cache)
	t.Setenv("PULUMI_HOME", home)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

	sandbox := harness.New(t)
	// As `pulumi plugin install` would in the sandbox's shell.
	plantGooglePlugin(sandbox.Path("pulumi"))
	// ls would add up disk blocks, whose number can change while a file system settles.
	listHome := func() string { return sandbox.Must("find", home, "-printf", `%p %m %s %T@\n`) }
	before := listHome()
	// From inside that shell, where PATH and PULUMI_HOME lead to the sandbox.
	sandbox.Must("bin/sandbox", "env")
	assert.Contains(t, sandbox.Stack("dev").Must("preview"), "kubernetes:apps/v1:Deployment")

	assert.FileExists(t, sandbox.Path("go-shim", "go"), "the language host must go through the sandbox's wrapper")
	for _, tool := range []toolchain.Tool{toolchain.Pulumi, toolchain.LanguageHost, toolchain.KubernetesProvider} {
		assert.NoDirExists(t, tool.Dir(), "it was compiled")
	}
	assert.Equal(t, before, listHome())
}
