package kubelet

import (
	"bytes"
	"errors"
	"os"

	"gke-gpu-platform/sandbox/controlplane"
)

// A kubelet's limits on a termination message: when it comes from the container's file, and when it comes from the end of the log.
const terminationMessageBytes, logTailBytes = 4096, 2048

// containerLog writes a process's output to a log file, line by line.
type containerLog struct {
	file    *os.File
	partial []byte
	tail    []byte
}

func newLog(path string) (*containerLog, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	return &containerLog{file: file}, err
}

func (l *containerLog) Write(output []byte) (int, error) {
	l.tail, l.partial = lastBytes(append(l.tail, output...), logTailBytes), append(l.partial, output...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(output), nil
		}
		if _, err := l.file.WriteString(controlplane.LogRecord(string(line))); err != nil {
			return 0, err
		}
		l.partial = rest
	}
}

func (l *containerLog) Close() (err error) {
	if len(l.partial) > 0 {
		_, err = l.file.WriteString(controlplane.LogRecord(string(l.partial)))
	}
	return errors.Join(err, l.file.Close())
}

func lastBytes(text []byte, most int) []byte { return text[max(0, len(text)-most):] }
