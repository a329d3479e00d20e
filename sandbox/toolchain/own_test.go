package toolchain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fakeCLI builds a program that has the CLI's package path and prints a version.
func fakeCLI(t *testing.T, version string) (dir string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module github.com/pulumi/pulumi/pkg/v3\ngo 1.22\n"), 0o600))
	source := `package main; import "os"; func main() { os.Stdout.WriteString("` + version + `\n") }`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source), 0o600))
	require.NoError(t, Go(t.Context(), dir, "build", "-o", "pulumi"))
	return dir
}

func programOf(t *testing.T, tool Tool) Program {
	program, err := tool.Program()
	require.NoError(t, err)
	return program
}

func TestTheUsersCLIIsUsedOnlyIfItIsTheRealOneAndNewEnough(t *testing.T) {
	current, old, shim, linked := fakeCLI(t, "v3.1000.0"), fakeCLI(t, "v3.99.0"), t.TempDir(), t.TempDir()
	sandboxBin, plumbing := filepath.Join(t.TempDir(), StateFolder, "bin"), t.TempDir()
	writeProgram(t, filepath.Join(shim, "pulumi"), "echo v3.1000.0")
	host := writeProgram(t, filepath.Join(current, "pulumi-language-go"), "")
	require.NoError(t, os.MkdirAll(sandboxBin, 0o700))
	for _, dir := range []string{sandboxBin, linked} {
		require.NoError(t, os.Symlink(filepath.Join(current, "pulumi"), filepath.Join(dir, "pulumi")))
	}
	require.NoError(t, os.Symlink("/bin/cp", filepath.Join(plumbing, "cp")))
	t.Setenv(CacheVariable, t.TempDir())

	t.Setenv("PATH", strings.Join([]string{sandboxBin, shim, old, plumbing}, ":"))
	assert.Equal(t, Program{Pulumi.Path("pulumi"), Pulumi.Version}, programOf(t, Pulumi))
	assert.Equal(t, LanguageHost.Version, programOf(t, LanguageHost).Version)
	_, passedOver := Pulumi.own()
	assert.ErrorContains(t, passedOver, "is not the CLI itself")
	assert.ErrorContains(t, passedOver, `is version "3.99.0"`)

	t.Setenv("PATH", os.Getenv("PATH")+":"+linked)
	require.NoError(t, Install(t.Context(), Pulumi, LanguageHost), "with no go on PATH, so nothing was compiled")
	cli := programOf(t, Pulumi)
	assert.Equal(t, "3.1000.0", cli.Version)
	assert.FileExists(t, cli.Path)
	real, err := filepath.EvalSymlinks(cli.Path)
	require.NoError(t, err)
	assert.NoFileExists(t, filepath.Join(filepath.Dir(real), "pulumi-language-go"), "the CLI would run it in place of the sandbox's wrapper")
	assert.Equal(t, host, programOf(t, LanguageHost).Path)
}

func TestTheUsersKubernetesProviderIsUsedIfTheProgramWorksWithIt(t *testing.T) {
	home := t.TempDir()
	t.Setenv("PULUMI_HOME", home)
	install := func(version string) Program {
		return Program{writeProgram(t, filepath.Join(home, "plugins", "resource-kubernetes-v"+version, "pulumi-resource-kubernetes"), ""), version}
	}
	for _, version := range []string{"4.9.0", "4.29.0", "4.100.0", "4.24.1"} {
		install(version)
	}
	require.NoError(t, os.WriteFile(filepath.Join(home, "plugins", "resource-kubernetes-v4.24.1.partial"), nil, 0o600))
	assert.Equal(t, KubernetesProvider.Version, programOf(t, KubernetesProvider).Version)
	assert.Equal(t, install("4.28.0"), programOf(t, KubernetesProvider))
	nearest := install("4.24.0")
	assert.Equal(t, nearest, programOf(t, KubernetesProvider))

	t.Setenv("PULUMI_HOME", filepath.Join(t.TempDir(), StateFolder, "pulumi"))
	t.Setenv(OwnHomeVariable, home)
	assert.Equal(t, nearest, programOf(t, KubernetesProvider), "in the sandbox's shell")
}
