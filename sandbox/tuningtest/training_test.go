//go:build e2e

package tuningtest

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/process"
)

type metrics struct {
	HeldOutLossBefore, HeldOutLossAfter float64
	Steps, ResumedFromStep              int
	TrainingLoss                        [][2]float64
}

// trainingWorld has the stack's dataset, and a folder that stands in for the volume.
func trainingWorld(t *testing.T) (w *world, volume string) {
	w = newWorld(t, size{quota: 2, maxNodes: 2, gpusPerNode: 1})
	w.kubectl("", "create", "configmap", "my-dataset", "--from-file=train.jsonl="+filepath.Join(checkout, "workloads/my-dataset.jsonl"))
	return w, t.TempDir()
}

func script(t *testing.T, name string, args ...string) string {
	output, err := process.Output(exec.Command(python(t), append([]string{filepath.Join(checkout, "operator/trainer/tests", name)}, args...)...))
	require.NoError(t, err)
	return output
}

func (w *world) train(name string, attempt int, volume string) (containers []*container) {
	_, port, err := net.SplitHostPort(w.freeAddress())
	require.NoError(w.t, err)
	for _, pod := range w.running(name, attempt) {
		containers = append(containers, w.launch(pod, volume, port))
	}
	return containers
}

func metricsOf(t *testing.T, volume string, r run) (m metrics) {
	data, err := os.ReadFile(filepath.Join(volume, r.Status.Output, "../metrics.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &m))
	return m
}

func (m metrics) assertShownBy(t *testing.T, r run) {
	loss, err := strconv.ParseFloat(r.Status.Loss, 64)
	require.NoError(t, err)
	for _, point := range m.TrainingLoss {
		if r.Status.Progress == fmt.Sprintf("%.0f/%d", point[0], m.Steps) {
			assert.InEpsilon(t, point[1], loss, 0.001)
			return
		}
	}
	t.Errorf("progress %q is no step in %v", r.Status.Progress, m.TrainingLoss)
}

func TestRealModelIsTunedByTheJobThatTheOperatorMade(t *testing.T) {
	w, volume := trainingWorld(t)
	w.submit("real", object{
		"baseModel":  "HuggingFaceTB/SmolLM2-135M-Instruct",
		"parameters": object{"learningRate": "0.002", "maxSteps": "6", "batchSize": "4"},
	})
	trainer := w.train("real", 1, volume)[0]
	trainer.awaitProgress()
	meanwhile := w.until("real", "shows a loss", func(r run) bool { return r.Status.Loss != "" })
	assert.Equal(t, "Running", meanwhile.Status.State)
	trainer.finish()

	done := w.await("real", "Succeeded", "Completed")
	assert.Equal(t, "6/6", done.Status.Progress)
	assert.Equal(t, fmt.Sprintf("runs/real-%s/model", done.Metadata.UID), done.Status.Output)
	m := metricsOf(t, volume, done)
	m.assertShownBy(t, meanwhile)
	m.assertShownBy(t, done)
	assert.Less(t, m.HeldOutLossAfter, 0.9*m.HeldOutLossBefore)
	t.Logf("held-out loss %.3f to %.3f; answers: %s", m.HeldOutLossBefore, m.HeldOutLossAfter,
		script(t, "adapter_effect.py", filepath.Join(volume, done.Status.Output)))
}

func TestRealTrainersFailuresReachTheStatus(t *testing.T) {
	w, volume := trainingWorld(t)
	script(t, "tiny_model.py", filepath.Join(volume, "broken"), "--broken")
	w.kubectl("", "create", "configmap", "odd", `--from-literal=train.jsonl={"colour": "red"}`)
	for _, c := range []struct {
		name            string
		spec            object
		reason, message string
	}{
		{"parameter", object{"parameters": object{"learningRat": "$(HOME)"}}, "BadParameter", "learningRate"},
		{"dataset", object{"dataSetName": "odd"}, "BadDataset", "colour"},
		{"loss", object{}, "LossDiverged", "loss is nan"},
	} {
		c.spec["baseModel"] = "broken"
		w.submit(c.name, c.spec)
		w.train(c.name, 1, volume)[0].finish()
		status := w.await(c.name, "Failed", c.reason).Status
		assert.Contains(t, status.Message, c.message)
		assert.Empty(t, status.Output)
	}
}

func TestRealRunOnTwoNodesResumesAfterPreemption(t *testing.T) {
	w, volume := trainingWorld(t)
	script(t, "tiny_model.py", filepath.Join(volume, "tiny"))
	w.submit("pair", object{"baseModel": "tiny", "nodes": 2, "retries": 0, "parameters": object{"maxSteps": "100", "batchSize": "2"}})
	first := w.train("pair", 1, volume)
	first[0].awaitProgress()
	// As a Spot node's kubelet does when it is told to go. Its peer gets no signal.
	require.NoError(t, first[1].Process.Signal(syscall.SIGTERM))
	for _, c := range first {
		<-c.logged
		_ = c.Wait() // Neither finished.
	}
	w.setStatus(first[1].pod, corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet},
	}})
	w.await("pair", "Pending", "Preempted")

	for _, c := range w.train("pair", 2, volume) {
		c.finish()
	}
	done := w.await("pair", "Succeeded", "Completed")
	m := metricsOf(t, volume, done)
	assert.Equal(t, "100/100", done.Status.Progress)
	m.assertShownBy(t, done)
	assert.Positive(t, m.ResumedFromStep)
	assert.Less(t, m.ResumedFromStep, 100)
}
