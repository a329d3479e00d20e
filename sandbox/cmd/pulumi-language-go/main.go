// Command pulumi-language-go runs Pulumi's real Go language host, such that whatever the program sends to a registry or to
// Cloud Monitoring ends in a stand-in. Only its questions to Hugging Face, about a model's size, are passed on.
//
// Pulumi starts it twice for a preview, so it is apart from the sandbox command, which is large and slow to start.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/registry"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace/layout"
)

func main() {
	if err := hostLanguage(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func hostLanguage(args []string) error {
	root, rootErr := layout.ProjectFromEnv()
	self, selfErr := os.Executable()
	if err := errors.Join(rootErr, selfErr); err != nil {
		return err
	}
	monitoring := &cgi.Handler{Path: filepath.Join(filepath.Dir(self), "sandbox"), Args: []string{"serve", "monitoring"}, Env: os.Environ()}
	hub, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil {
		return fmt.Errorf("HF_ENDPOINT: %w", err)
	}
	toHub := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = hub.Scheme, hub.Host }, ErrorLog: log.New(io.Discard, "", 0)}
	proxy, err := registry.Registry{Cloud: layout.Cloud(root)}.Proxy(map[string]http.Handler{cloud.MonitoringHost: monitoring, hub.Host: toHub})
	if err != nil {
		return err
	}
	shims := layout.Path(root, "go-shim")
	if err := writeGoShim(shims, proxy); err != nil {
		return err
	}
	program, err := toolchain.LanguageHost.Program()
	if err != nil {
		return err
	}
	var project cloud.Props
	file, err := os.ReadFile("Pulumi.yaml")
	if err := errors.Join(err, yaml.Unmarshal(file, &project)); err != nil {
		return err
	}
	// The old release that the sandbox compiles takes buildTarget only as a flag.
	if target := project.Text("runtime.options.buildTarget"); target != "" && program.Version == toolchain.LanguageHost.Version {
		absolute, _ := filepath.Abs(target)
		args = append([]string{"-buildTarget", absolute}, args...)
	}
	host := exec.Command(program.Path, args...)
	host.Stdout, host.Stderr = os.Stdout, os.Stderr
	host.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	host.Env = append(os.Environ(), toolchain.GoEnv...)
	for _, variable := range proxy {
		name, _, _ := strings.Cut(variable, "=")
		host.Env = append(host.Env, variable, "OUTER_"+name+"="+os.Getenv(name))
	}
	// The user's Docker config is hidden, since it may name Google's credential helper.
	host.Env = append(host.Env, "DOCKER_CONFIG="+layout.Path(root, "docker"), "PATH="+shims+":"+os.Getenv("PATH"))
	return host.Run()
}

// writeGoShim makes a `go` that gets the user's own proxy settings back, to download modules with.
func writeGoShim(dir string, proxy []string) error {
	// The host runs this `go list` to find plugins to download, which would add to go.sum. Failing it is safe, since the plugins are installed.
	script := "#!/bin/sh\n" + `case "$*" in "list -m -json -mod=mod all") exit 1 ;; esac` + "\n"
	for _, variable := range proxy {
		name, _, _ := strings.Cut(variable, "=")
		script += fmt.Sprintf("export %s=\"$OUTER_%[1]s\"\n", name)
	}
	// Most calls only check that the program is current, and would spend a fifth of that time collecting garbage.
	script += "GOGC=400 PATH=\"${PATH#*:}\" exec go \"$@\"\n"
	if current, _ := os.ReadFile(filepath.Join(dir, "go")); string(current) == script {
		return nil
	}
	return errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "go"), []byte(script), 0o700))
}
