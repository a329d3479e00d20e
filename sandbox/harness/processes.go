package harness

import (
	"os"
	"path/filepath"
	"strings"

	"gke-gpu-platform/sandbox/workspace"
)

// Processes returns the ids of the processes that run from a sandbox's clusters, those of pods included.
func Processes(w workspace.Workspace) (pids []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		commandLine, _ := os.ReadFile(file)
		// A pod's Python has the clusters' folder in its PATH, and not on its command line.
		environment, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "environ"))
		if strings.Contains(string(commandLine)+string(environment), w.Path("clusters")+"/") {
			pids = append(pids, filepath.Base(filepath.Dir(file)))
		}
	}
	return pids
}
