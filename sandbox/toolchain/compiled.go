package toolchain

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"gke-gpu-platform/sandbox/process"
)

// GoEnv is how the program, the operator, the sandbox and their tests are compiled. The Makefile
// sets the same, so that each package is compiled once for all of them.
var GoEnv = []string{"CGO_ENABLED=0", "GOFLAGS=-buildvcs=false -trimpath -gcflags=all=-dwarf=false"}

// noInlining compiles faster. It suits tools that share no packages with the project.
const noInlining = "-gcflags=all=-l -dwarf=false"

// The tools that are compiled from Go modules. Each Version follows its module's go.mod.
var (
	// KWOK is a tool of the sandbox's own module, with which it shares the Kubernetes client.
	KWOK = Tool{Name: "kwok", Version: "0.8.0", Takes: "5 min", module: "sandbox", install: compile("", "")}

	Pulumi = Tool{
		Name: "pulumi", Version: "3.277.0", Takes: "6 min", module: "sandbox/tools/pulumi",
		install: compile("", "github.com/pulumi/pulumi/sdk/v3/go/common/version.Version", noInlining),
	}
	LanguageHost = Tool{
		Name: "pulumi-language-go", Version: "3.61.0", Takes: "1 min", module: "sandbox/tools/language-go",
		install: compile("", "", noInlining),
	}
	// KubernetesProvider is a commit shortly after 4.24.0: no release can be had as a module.
	KubernetesProvider = Tool{
		Name: "pulumi-kubernetes", Version: "4.24.0+f47bc2d", Takes: "10 min", module: "sandbox/tools/kubernetes",
		install: compile("pulumi-resource-kubernetes", "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version", noInlining),
	}

	// All is every tool, in the order of installation.
	All = []Tool{KWOK, Kubernetes, Pulumi, LanguageHost, KubernetesProvider}
)

// compile builds the module's main package as program or, without one, the module's tools.
func compile(program, versionVariable string, flags ...string) func(context.Context, Tool, string) error {
	return func(ctx context.Context, tool Tool, into string) error {
		linker, target := "-ldflags=-s -w", "tool"
		if versionVariable != "" {
			linker += " -X " + versionVariable + "=" + tool.Version
		}
		if program != "" {
			target = "."
		}
		args := append([]string{"build", linker, "-o", filepath.Join(into, "bin") + "/" + program}, flags...)
		return goIn(ctx, tool.module, append(args, target)...)
	}
}

// prefetch downloads modules while an earlier tool compiles. The build that needs them reports any error.
func prefetch(ctx context.Context, tools []Tool) {
	for _, tool := range tools {
		if tool.module != "" {
			_ = goIn(ctx, tool.module, "mod", "download")
		}
	}
	for _, module := range []string{".", "operator"} {
		_ = goIn(ctx, module, "mod", "download")
	}
}

func goIn(ctx context.Context, module string, args ...string) error {
	checkout, err := Checkout()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = filepath.Join(checkout, module)
	// The compiler otherwise spends much of its time collecting garbage.
	cmd.Env = append(append(os.Environ(), GoEnv...), "GOGC=400", "GOMEMLIMIT=3GiB")
	_, err = process.Output(cmd)
	return err
}
