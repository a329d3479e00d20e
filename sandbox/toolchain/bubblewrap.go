package toolchain

import (
	"context"
	"errors"
	"os/exec"
)

var bubblewrap = Tool{Name: "bubblewrap", Version: "0.11.1", Takes: "10 s", install: func(ctx context.Context, tool Tool, into string) error {
	return fromCondaForge(ctx, into, "bubblewrap="+tool.Version)
}}

// Bubblewrap returns the path of bwrap, and installs it if it can. The machine's own comes first:
// where user namespaces are restricted, it is the one that is allowed to make them.
func Bubblewrap() (path string, err error) {
	if path, err := exec.LookPath("bwrap"); err == nil {
		return path, nil
	}
	if !bubblewrap.installed() && !hasMicromamba() {
		return "", errors.New("there is no bwrap on PATH; install bubblewrap, as with `sudo apt install bubblewrap`")
	}
	return bubblewrap.Path("bwrap"), Install(context.Background(), bubblewrap)
}
