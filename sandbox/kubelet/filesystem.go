package kubelet

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// home is a separate folder in each container, so that no container reads the user's settings or logins.
const home = "/container-home"

// Each container gets these folders of its own, in place of this machine's.
var ownFolders = []string{"/proc", "/dev", "/tmp", "/run", home}

// fileSystemArgs tells bubblewrap to lay out an empty root, then this machine's files in place of an image's,
// and then the mounts.
func fileSystemArgs(process Process) ([]string, error) {
	// What a container wrote outside its volumes is gone when it starts again.
	if err := errors.Join(os.RemoveAll(process.Root), os.MkdirAll(process.Root, 0o755)); err != nil {
		return nil, err
	}
	targets := slices.Clone(ownFolders)
	for _, mount := range process.Mounts {
		// A folder that is mounted at its own path, read-only, is there already unless something hides it.
		if mount.Source != mount.Target || !mount.ReadOnly {
			targets = append(targets, filepath.Clean(mount.Target))
		}
	}
	args := slices.Concat([]string{"--bind", process.Root, "/"}, machineArgs("/", targets),
		[]string{"--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", home})
	outerFirst := func(a, b Mount) int { return cmp.Compare(len(a.Target), len(b.Target)) }
	for _, mount := range slices.SortedStableFunc(slices.Values(process.Mounts), outerFirst) {
		flag := "--bind"
		if mount.ReadOnly {
			flag = "--ro-bind"
		}
		args = append(args, flag, mount.Source, mount.Target)
	}
	if process.ReadOnlyRoot {
		args = append(args, "--remount-ro", "/")
	}
	return args, nil
}

// machineArgs mounts this machine's files in dir read-only, except for the targets. No mount point can be made in a read-only
// folder, so a folder that has a target inside it is mounted entry by entry.
func machineArgs(dir string, targets []string) (args []string) {
	entries, _ := os.ReadDir(dir) // A folder that the user can't read is left out of the container.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case slices.Contains(targets, path):
		case slices.ContainsFunc(targets, func(target string) bool { return strings.HasPrefix(target, path+"/") }):
			if entry.IsDir() {
				args = append(args, machineArgs(path, targets)...)
			}
		case entry.Type() == fs.ModeSymlink:
			if link, err := os.Readlink(path); err == nil {
				args = append(args, "--symlink", link, path)
			}
		default:
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	return args
}
