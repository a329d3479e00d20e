//go:build e2e

package tuningtest

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/process"
)

var pinnedPython = sync.OnceValues(func() (string, error) {
	path, err := process.Output(exec.Command(filepath.Join(checkout, "sandbox/tools/python.sh")))
	return strings.TrimSpace(path), err
})

func python(t *testing.T) string {
	path, err := pinnedPython()
	require.NoError(t, err)
	return path
}

func settingsOf(t *testing.T, pod corev1.Pod) (settings object) {
	require.NoError(t, json.Unmarshal([]byte(pod.Annotations["myorg.example.com/settings"]), &settings))
	return settings
}

// container is a pod's own command and environment, running as local processes on CPU.
type container struct {
	*exec.Cmd
	w              *world
	pod            corev1.Pod
	terminationLog string
	stderr         strings.Builder
	progressed     chan struct{} // closed at the first progress line with a loss
	logged         chan struct{} // closed at the end of its output
}

// launch does a kubelet's work, with volume as the claim and temporary folders as the other mounts.
// What it changes: paths, the rendezvous address, and that there is no GPU.
func (w *world) launch(pod corev1.Pod, volume, rendezvousPort string) *container {
	spec, root := pod.Spec.Containers[0], w.t.TempDir()
	c := &container{w: w, pod: pod, terminationLog: filepath.Join(root, "termination-log"), progressed: make(chan struct{}), logged: make(chan struct{})}
	require.NoError(w.t, os.WriteFile(c.terminationLog, nil, 0o600))
	local := func(value string) string {
		if value == spec.TerminationMessagePath {
			return c.terminationLog
		}
		if strings.HasPrefix(value, "/") {
			return filepath.Join(root, value)
		}
		return value
	}
	for _, mount := range spec.VolumeMounts {
		for _, source := range pod.Spec.Volumes {
			if source.Name == mount.Name {
				w.mount(pod, source, local(mount.MountPath), volume, local)
			}
		}
	}

	require.Equal(w.t, "python", spec.Command[0])
	c.Cmd = exec.Command(python(w.t), spec.Command[1:]...)
	c.Dir, c.Stderr = root, &c.stderr
	c.Env = os.Environ()
	for _, variable := range spec.Env {
		value := local(variable.Value)
		if variable.ValueFrom != nil {
			value = annotationAt(pod, variable.ValueFrom.FieldRef)
		}
		if variable.Name != "HF_HOME" { // The user's cache spares a download.
			c.Env = append(c.Env, variable.Name+"="+value)
		}
	}
	c.Env = append(c.Env, "CUDA_VISIBLE_DEVICES=", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo", "PET_MASTER_ADDR=127.0.0.1", "PET_LOCAL_ADDR=127.0.0.1", "PET_MASTER_PORT="+rendezvousPort)

	stdout, err := c.StdoutPipe()
	require.NoError(w.t, err)
	require.NoError(w.t, c.Start())
	go func() {
		defer close(c.logged)
		progressed := sync.OnceFunc(func() { close(c.progressed) })
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if err := w.plane.AppendLog(w.t.Context(), &pod, lines.Text()); w.t.Context().Err() == nil {
				assert.NoError(w.t, err)
			}
			if strings.HasPrefix(lines.Text(), "TUNING_PROGRESS") && strings.Contains(lines.Text(), `"loss"`) {
				progressed()
			}
		}
	}()
	w.t.Cleanup(func() {
		if c.ProcessState == nil {
			assert.NoError(w.t, c.Process.Signal(syscall.SIGTERM))
			<-c.logged
			_ = c.Wait() // It was told to stop.
		}
		if w.t.Failed() {
			w.t.Logf("stderr of %s:\n%s", pod.Name, c.stderr.String())
		}
	})
	return c
}

func (w *world) mount(pod corev1.Pod, source corev1.Volume, dir, volume string, local func(string) string) {
	require.NoError(w.t, os.MkdirAll(filepath.Dir(dir), 0o700))
	if source.PersistentVolumeClaim != nil {
		require.NoError(w.t, os.Symlink(volume, dir))
		return
	}
	files := map[string]string{}
	if source.ConfigMap != nil {
		configMap, err := w.core.ConfigMaps(w.namespace).Get(w.t.Context(), source.ConfigMap.Name, metav1.GetOptions{})
		require.True(w.t, err == nil || *source.ConfigMap.Optional, err)
		files = configMap.Data
	}
	if source.DownwardAPI != nil {
		item, settings := source.DownwardAPI.Items[0], object{}
		require.NoError(w.t, json.Unmarshal([]byte(annotationAt(pod, item.FieldRef)), &settings))
		for key, value := range settings {
			if text, isText := value.(string); isText {
				settings[key] = local(text)
			}
		}
		content, err := json.Marshal(settings)
		require.NoError(w.t, err)
		files[item.Path] = string(content)
	}
	require.NoError(w.t, os.MkdirAll(filepath.Join(dir, "..data"), 0o700))
	for name, content := range files {
		require.NoError(w.t, os.WriteFile(filepath.Join(dir, "..data", name), []byte(content), 0o600))
		require.NoError(w.t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
}

func annotationAt(pod corev1.Pod, field *corev1.ObjectFieldSelector) string {
	return pod.Annotations[strings.Split(field.FieldPath, "'")[1]]
}

// finish waits for the processes, and gives the pod their exit code and termination log.
func (c *container) finish() {
	<-c.logged
	_ = c.Wait() // The exit code goes to the operator to judge.
	report, err := os.ReadFile(c.terminationLog)
	require.NoError(c.w.t, err)
	c.w.exit(c.pod, c.ProcessState.ExitCode(), string(report))
}

func (c *container) awaitProgress() {
	select {
	case <-c.progressed:
	case <-c.logged:
		require.FailNow(c.w.t, "the trainer ended without reporting progress")
	}
}
