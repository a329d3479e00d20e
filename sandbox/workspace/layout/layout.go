// Package layout says where a project's sandbox keeps its state. It is apart from package workspace,
// so that a stand-in which must start quickly need not link Kubernetes' client.
package layout

import (
	"errors"
	"os"
	"path/filepath"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/toolchain"
)

// ProjectVariable holds the project's absolute path in the sandbox's shell.
const ProjectVariable = "GPU_PLATFORM_SANDBOX"

// ProjectFromEnv returns the project whose sandbox this process runs in.
func ProjectFromEnv() (string, error) {
	project := os.Getenv(ProjectVariable)
	if project == "" {
		return "", errors.New(`this is a stand-in that works only in the sandbox; run eval "$(make -s env)"`)
	}
	return project, nil
}

// Path joins names onto the project's state folder.
func Path(project string, names ...string) string {
	return filepath.Join(project, toolchain.StateFolder, filepath.Join(names...))
}

// Cloud is the project's stand-in for the Google Cloud account.
func Cloud(project string) cloud.Cloud { return cloud.Cloud{Dir: Path(project, "cloud")} }
