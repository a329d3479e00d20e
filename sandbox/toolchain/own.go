package toolchain

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gke-gpu-platform/sandbox/process"
)

// This file finds the user's own Pulumi, which the sandbox only ever reads.

// StateFolder is the name of a sandbox's folder. What is in one is not the user's own.
const StateFolder = ".sandbox"

// OwnHomeVariable remembers the user's PULUMI_HOME in the sandbox's shell, which has another.
const OwnHomeVariable = "GPU_PLATFORM_OWN_PULUMI_HOME"

// versions is a range that includes from and leaves out below.
type versions struct{ from, below string }

var (
	// The oldest release that the program is known to preview with.
	cliVersions = versions{"3.215.0", "4.0.0"}
	// The program is built on 4.24. From 4.29 the provider no longer takes over an object that exists, as the stack needs.
	kubernetesProviderVersions = versions{"4.24.0", "4.29.0"}
)

// Program is an executable file.
type Program struct{ Path, Version string }

// Program returns the file to run for one of Pulumi's tools: the user's own if it will do, or else
// the one that Install compiles.
func (t Tool) Program() (Program, error) {
	own, _ := t.own()
	if own == nil {
		return Program{t.Path(t.program), t.Version}, nil
	}
	if !t.runsFromCopy {
		return *own, nil
	}
	// The suffix keeps the copy's folder apart from that of a compiled tool of the same version.
	copied := Tool{Name: t.Name, Version: own.Version + "-copy", Takes: "1 s", install: func(ctx context.Context, _ Tool, into string) error {
		if err := os.MkdirAll(filepath.Join(into, "bin"), 0o755); err != nil {
			return err
		}
		_, err := process.Output(exec.CommandContext(ctx, "cp", own.Path, filepath.Join(into, "bin", t.program)))
		return err
	}}
	return Program{copied.Path(t.program), own.Version}, Install(context.Background(), copied)
}

// own finds the user's own copy of the tool. It returns nil if none is suitable, with the reason why each was passed over.
func (t Tool) own() (_ *Program, passedOver error) {
	if t.findOwn == nil {
		return nil, nil
	}
	return t.findOwn()
}

// OwnHome is the user's own PULUMI_HOME, even in the sandbox's shell.
func OwnHome() string {
	home := os.Getenv("PULUMI_HOME")
	if inStateFolder(home) {
		home = os.Getenv(OwnHomeVariable)
	}
	if home == "" {
		userHome, _ := os.UserHomeDir()
		home = filepath.Join(userHome, ".pulumi")
	}
	absolute, _ := filepath.Abs(home)
	return absolute
}

func inStateFolder(dir string) bool { return filepath.Base(filepath.Dir(dir)) == StateFolder }

func findOwnCLI() (_ *Program, passedOver error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := filepath.EvalSymlinks(filepath.Join(dir, "pulumi"))
		if err != nil || !filepath.IsAbs(path) || inStateFolder(dir) {
			continue
		}
		version, err := cliVersion(path)
		if err == nil {
			err = cliVersions.check(version)
		}
		if err == nil {
			return &Program{path, version}, nil
		}
		passedOver = errors.Join(passedOver, fmt.Errorf("%s %w", path, err))
	}
	return nil, passedOver
}

// knownCLIs holds versions by path, since asking takes a third of a second.
var knownCLIs sync.Map

func cliVersion(path string) (string, error) {
	if version, known := knownCLIs.Load(path); known {
		return version.(string), nil
	}
	// A version manager's wrapper script is refused: even a copy of it would start the CLI in the folder that has its own language host.
	if build, err := buildinfo.ReadFile(path); err != nil || !strings.HasPrefix(build.Path, "github.com/pulumi/pulumi/") {
		return "", errors.New("is not the CLI itself; put the folder that has it on PATH")
	}
	home, err := os.MkdirTemp("", "pulumi-home")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(home) }()
	cmd := exec.Command(path, "version")
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PULUMI_HOME=" + home, "PULUMI_SKIP_UPDATE_CHECK=true"}
	output, err := process.Output(cmd)
	if err != nil {
		return "", fmt.Errorf("does not run: %w", err)
	}
	version := strings.TrimPrefix(strings.TrimSpace(output), "v")
	knownCLIs.Store(path, version)
	return version, nil
}

// findOwnLanguageHost looks in the CLI's folder, where Pulumi's releases put the language host.
func findOwnLanguageHost() (*Program, error) {
	if cli, _ := findOwnCLI(); cli != nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(cli.Path), "pulumi-language-go")); err == nil {
			return &Program{path, cli.Version}, nil
		}
	}
	return nil, nil
}

// findOwnKubernetesProvider takes the oldest suitable version, which is the nearest to what a real deployment downloads.
func findOwnKubernetesProvider() (oldest *Program, passedOver error) {
	plugins := filepath.Join(OwnHome(), "plugins")
	entries, _ := os.ReadDir(plugins)
	for _, entry := range entries {
		version, isProvider := strings.CutPrefix(entry.Name(), "resource-kubernetes-v")
		path, err := exec.LookPath(filepath.Join(plugins, entry.Name(), "pulumi-resource-kubernetes"))
		// Pulumi leaves a .partial file beside a download that it did not finish.
		if _, noMarker := os.Stat(filepath.Join(plugins, entry.Name()+".partial")); !isProvider || err != nil || noMarker == nil {
			continue
		}
		if err := kubernetesProviderVersions.check(version); err != nil {
			passedOver = errors.Join(passedOver, fmt.Errorf("%s %w; `pulumi plugin install resource kubernetes %s` gets one", path, err, kubernetesProviderVersions.from))
		} else if oldest == nil || compareVersions(version, oldest.Version) < 0 {
			oldest = &Program{path, version}
		}
	}
	return oldest, passedOver
}

func (v versions) check(version string) error {
	if compareVersions(version, v.from) < 0 || compareVersions(version, v.below) >= 0 {
		return fmt.Errorf("is version %q, and the sandbox takes %s up to but not including %s", version, v.from, v.below)
	}
	return nil
}

// compareVersions goes by the three numbers alone. Anything else counts as 0.0.0.
func compareVersions(a, b string) int {
	numbers := func(version string) []int {
		n := make([]int, 3)
		_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
		return n
	}
	return slices.Compare(numbers(a), numbers(b))
}
