package toolchain

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"gke-gpu-platform/sandbox/process"
)

// GoEnv is how the tools, the program, the operator, the sandbox and their tests are compiled. The
// Makefile sets the same, so that each package is compiled once for all of them. Without inlining
// (-l) the generated SDKs compile in half the time, and running the compiler's garbage collector less saves a third of the rest.
var GoEnv = []string{
	"CGO_ENABLED=0",
	"GOFLAGS=-buildvcs=false -trimpath '-gcflags=all=-l -dwarf=false' -gcflags=std=-dwarf=false '-toolexec=env GOGC=400 GOMEMLIMIT=3GiB'",
}

// The tools that are compiled from Go modules. Each Version follows its module's go.mod.
var (
	// KWOK is a tool of the sandbox's own module, with which it shares the Kubernetes client.
	KWOK = Tool{Name: "kwok", Version: "0.8.0", Takes: "3 min", module: "sandbox", install: compileTools("")}

	Pulumi = Tool{
		Name: "pulumi", Version: "3.277.0", Takes: "4 min", module: "sandbox/tools/pulumi",
		// Google's tag leaves out a gRPC route to Cloud Storage, and with it 144 packages.
		install: compileTools("github.com/pulumi/pulumi/sdk/v3/go/common/version.Version", "-tags=disable_grpc_modules"),
		program: "pulumi", findOwn: findOwnCLI, runsFromCopy: true,
	}
	LanguageHost = Tool{
		Name: "pulumi-language-go", Version: "3.61.0", Takes: "30 s", module: "sandbox/tools/language-go", install: compileTools(""),
		program: "pulumi-language-go", findOwn: findOwnLanguageHost,
	}
	// KubernetesProvider is a commit shortly after 4.24.0: no release can be had as a module.
	KubernetesProvider = Tool{
		Name: "pulumi-kubernetes", Version: "4.24.0+f47bc2d", Takes: "4 min", module: "sandbox/tools/kubernetes", install: compileProvider,
		program: "pulumi-resource-kubernetes", findOwn: findOwnKubernetesProvider,
	}

	// Kueue is installed only for a stack that asks for it.
	Kueue = Tool{Name: "kueue", Version: "0.19.2", Takes: "5 min", install: goInstall("sigs.k8s.io/kueue/cmd/kueue")}

	// All is every tool that each sandbox needs, in the order of installation.
	All = []Tool{KWOK, Kubernetes, Pulumi, LanguageHost, KubernetesProvider}
)

// compileTools builds the programs that the module's go.mod lists as tools.
func compileTools(versionVariable string, flags ...string) func(context.Context, Tool, string) error {
	return func(ctx context.Context, tool Tool, into string) error {
		module, err := inCheckout(tool.module)
		if err != nil {
			return err
		}
		args := append([]string{"build", tool.linkerFlags(versionVariable), "-o", filepath.Join(into, "bin") + "/"}, flags...)
		return Go(ctx, module, append(args, "tool")...)
	}
}

// goInstall builds a program with the versions that its own module asks for.
func goInstall(program string, flags ...string) func(context.Context, Tool, string) error {
	return func(ctx context.Context, tool Tool, into string) error {
		args := append([]string{"install", tool.linkerFlags("")}, flags...)
		cmd := exec.CommandContext(ctx, "go", append(args, program+"@v"+tool.Version)...)
		cmd.Env = append(append(os.Environ(), GoEnv...), "GOBIN="+filepath.Join(into, "bin"))
		_, err := process.Output(cmd)
		return err
	}
}

// compileProvider builds from a vendored copy, the one way to swap a file of a module; yamlkinds says why.
func compileProvider(ctx context.Context, tool Tool, into string) error {
	module, err := inCheckout(tool.module)
	if err != nil {
		return err
	}
	source := filepath.Join(into, "source")
	if err := os.CopyFS(source, os.DirFS(module)); err != nil {
		return err
	}
	if err := Go(ctx, source, "mod", "vendor"); err != nil {
		return err
	}
	const swapped = "vendor/github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/yaml/v2/kinds.go"
	if err := os.Rename(filepath.Join(source, "yamlkinds/kinds.go"), filepath.Join(source, swapped)); err != nil {
		return err
	}
	version := tool.linkerFlags("github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version")
	err = Go(ctx, source, "build", version, "-o", filepath.Join(into, "bin", "pulumi-resource-kubernetes"), ".")
	return errors.Join(err, os.RemoveAll(source))
}

func inCheckout(path string) (string, error) {
	checkout, err := Checkout()
	return filepath.Join(checkout, path), err
}

func (t Tool) linkerFlags(versionVariable string) string {
	if versionVariable == "" {
		return "-ldflags=-s -w"
	}
	return "-ldflags=-s -w -X " + versionVariable + "=" + t.Version
}

// prefetch downloads modules while an earlier tool compiles. The build that needs them reports any error.
func prefetch(ctx context.Context, tools []Tool) {
	var modules []string
	for _, tool := range tools {
		if tool.module != "" {
			modules = append(modules, tool.module)
		}
	}
	for _, module := range append(modules, ".") {
		if dir, err := inCheckout(module); err == nil {
			_ = Go(ctx, dir, "mod", "download")
		}
	}
}

// Go runs the go command in dir, with GoEnv.
func Go(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), GoEnv...)
	_, err := process.Output(cmd)
	return err
}
