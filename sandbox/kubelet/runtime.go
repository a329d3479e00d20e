package kubelet

import (
	"errors"
	"io"
	"net"
	"os/exec"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// Runtime is a way to start processes: Isolated, or Plain where a machine can't do that.
type Runtime interface {
	// Place makes what the containers of a pod share. It may keep files in dir.
	Place(pod *corev1.Pod, dir string) (Place, error)
}

// Place is where one pod's processes run: the network, and the address in it, that they share.
type Place interface {
	IP() string
	// Run calls started with the id of the container's first process, and returns its exit code.
	Run(process Process, started func(pid int)) (exitCode int32, err error)
	// Dial connects to a port of the pod, as its own processes would.
	Dial(ip string, port int32) (net.Conn, error)
	// Unplug cuts the pod off, so that its peers hear nothing more from it, not even that it has ended.
	Unplug() error
	Close() error
}

// Process is all that is needed to start a container, with its variables and volumes already resolved.
type Process struct {
	Command, Env []string
	WorkingDir   string
	User, Group  int64
	// Root is a folder for what the container writes outside its volumes.
	Root         string
	ReadOnlyRoot bool
	Mounts       []Mount
	Output       io.Writer

	withoutIsolation func(process *Process, ip, dir string) error
}

// Mount shows a file or folder of this machine at a path in a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// exitCode waits for the command. As in a shell, a signal gives 128 plus its number.
func exitCode(cmd *exec.Cmd) (int32, error) {
	var exit *exec.ExitError
	if err := cmd.Wait(); !errors.As(err, &exit) {
		return 0, err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int32(status.Signal()), nil
	}
	return int32(exit.ExitCode()), nil
}
