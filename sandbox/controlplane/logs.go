package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// PodDir holds a pod's logs and its own volumes, until the pod is deleted.
func (p *Plane) PodDir(pod *corev1.Pod) string { return filepath.Join(p.dir, "pods", string(pod.UID)) }

// LogFile is the log of one start of a container, counted from 0.
func (p *Plane) LogFile(pod *corev1.Pod, container string, start int32) string {
	return filepath.Join(p.PodDir(pod), fmt.Sprintf("%s.%d.log", container, start))
}

// LogRecord is a line of output in the container runtimes' log format.
func LogRecord(line string) string {
	return fmt.Sprintf("%s stdout F %s\n", time.Now().UTC().Format(time.RFC3339Nano), line)
}

// AppendLog lets a test write the log of a simulated pod.
func (p *Plane) AppendLog(_ context.Context, pod *corev1.Pod, line string) error {
	if err := os.MkdirAll(p.PodDir(pod), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(p.LogFile(pod, pod.Spec.Containers[0].Name, 0), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(LogRecord(line))
	return errors.Join(err, file.Close())
}
