package harness

import (
	"os"
	"strconv"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Running is a command in a session of its own, like a terminal's.
type Running struct {
	// Wait returns, once the command has ended, what it wrote and whether it failed.
	Wait func() (string, error)

	pid     int
	logFile string
}

func (s *Sandbox) start(program string, args ...string) *Running {
	s.t.Helper()
	log, err := os.CreateTemp(s.t.TempDir(), "output")
	require.NoError(s.t, err)
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	require.NoError(s.t, cmd.Start())
	require.NoError(s.t, log.Close())
	r, ended := &Running{pid: cmd.Process.Pid, logFile: log.Name()}, make(chan struct{})
	r.Wait = sync.OnceValues(func() (string, error) {
		defer close(ended)
		err := cmd.Wait()
		return r.Output(), err
	})
	s.t.Cleanup(func() {
		select {
		case <-ended:
		default:
			r.Kill()
			_, _ = r.Wait()
		}
	})
	return r
}

// Output returns what the command has written so far to stdout and stderr.
func (r *Running) Output() string {
	text, _ := os.ReadFile(r.logFile)
	return string(text)
}

// Interrupt is one Ctrl-C.
func (r *Running) Interrupt() { _ = syscall.Kill(-r.pid, syscall.SIGINT) }

// Kill ends the command's whole session at once: pulumi gives each plugin a process group of its own.
func (r *Running) Kill() {
	_ = syscall.Kill(-r.pid, syscall.SIGKILL)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if session, _ := unix.Getsid(pid); session == r.pid {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}
