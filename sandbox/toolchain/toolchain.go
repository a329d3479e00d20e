// Package toolchain installs the sandbox's tools, at pinned versions, into a per-user cache.
// It imports only the standard library, so that it starts at once on a fresh machine.
package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gke-gpu-platform/sandbox/process"
)

// Tool is one folder of the cache.
type Tool struct {
	Name    string
	Version string
	// Takes is how long a first install takes on two cores.
	Takes string
	// module is the Go module, relative to the checkout, that the tool is compiled in.
	module  string
	install func(ctx context.Context, tool Tool, into string) error

	// The rest is for the tools that a user may already have.
	program string
	findOwn func() (own *Program, passedOver error)
	// runsFromCopy is for the CLI, which prefers a language host in its own folder to the sandbox's.
	runsFromCopy bool
}

// Dir is the tool's folder. It exists only once the tool is complete.
func (t Tool) Dir() string { return filepath.Join(Cache(), t.Name+"-"+t.Version) }

// Path is where one of the tool's programs is.
func (t Tool) Path(program string) string { return filepath.Join(t.Dir(), "bin", program) }

func (t Tool) installed() bool {
	_, err := os.Stat(t.Dir())
	return err == nil
}

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "GPU_PLATFORM_CACHE"

// Cache is the per-user folder that holds the tools.
func Cache() string {
	dir := os.Getenv(CacheVariable)
	if dir == "" {
		base, _ := os.UserCacheDir()
		dir = filepath.Join(base, "gke-gpu-platform")
	}
	absolute, _ := filepath.Abs(dir)
	return absolute
}

// Checkout finds the root of the project that the working directory is in.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "sandbox", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no sandbox/go.mod in this folder or above it; run this inside the project")
}

// Install installs those of the tools that neither the cache nor the user has, and says so on stderr.
func Install(ctx context.Context, tools ...Tool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var missing []Tool
	for _, tool := range tools {
		own, passedOver := tool.own()
		if own != nil || tool.installed() {
			continue
		}
		if passedOver != nil {
			fmt.Fprintf(os.Stderr, "Not using your own %s: %v\n", tool.Name, passedOver)
		}
		missing = append(missing, tool)
	}
	if len(missing) > 1 {
		go prefetch(ctx, missing[1:])
	}
	for _, tool := range missing {
		if err := tool.installOnce(ctx); err != nil {
			return fmt.Errorf("install %s %s: %w", tool.Name, tool.Version, err)
		}
	}
	return nil
}

// installOnce fills a scratch folder and renames it, so an interruption never leaves a half-installed tool.
func (t Tool) installOnce(ctx context.Context) error {
	fmt.Fprintf(os.Stderr, "Installing %s %s into %s (once; about %s on two cores)\n", t.Name, t.Version, Cache(), t.Takes)
	began := time.Now()
	unlock, err := process.Lock(t.Dir() + ".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if t.installed() {
		return nil
	}
	scratch := t.Dir() + ".partial"
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	if err := t.install(ctx, t, scratch); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "  took %s\n", time.Since(began).Round(time.Second))
	return os.Rename(scratch, t.Dir())
}
