// Package process tracks the sandbox's background processes through pid files, and lets processes share files safely.
// It reads /proc, so it needs Linux.
package process

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Daemon is a background process. Another process may get the same pid later, above all after a reboot, so the pid
// counts only while Marker is on its process's command line.
type Daemon struct {
	PIDFile string
	Marker  string
}

// PID returns the process's id, or 0 when it is not running.
func (d Daemon) PID() int {
	text, _ := os.ReadFile(d.PIDFile)
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return 0
	}
	commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if !bytes.Contains(commandLine, []byte(d.Marker)) {
		return 0
	}
	return pid
}

// Start runs cmd in a session of its own, so that it outlives its caller and misses Ctrl-C.
func (d Daemon) Start(cmd *exec.Cmd, logFile string) error {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid = true
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return os.WriteFile(d.PIDFile, []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
}

// Ensure starts cmd unless it is running. A process whose program has since been rebuilt is replaced.
func (d Daemon) Ensure(cmd *exec.Cmd, logFile string) error {
	running, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", d.PID()))
	if wanted, _ := os.Stat(cmd.Path); os.SameFile(running, wanted) {
		return nil
	}
	if err := d.Kill(); err != nil {
		return err
	}
	return d.Start(cmd, logFile)
}

// Kill ends the process and its children, waits until it is gone, and removes the pid file.
func (d Daemon) Kill() error {
	if pid := d.PID(); pid != 0 {
		if err := syscall.Kill(-pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("end process %d: %w", pid, err)
		}
		for deadline := time.Now().Add(30 * time.Second); d.PID() != 0; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				return fmt.Errorf("process %d is still running after SIGKILL", pid)
			}
		}
	}
	if err := os.Remove(d.PIDFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ShellWord quotes text as one word for a POSIX shell.
func ShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Output runs cmd and returns what it wrote to stdout. An error carries what it wrote to stderr.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}
