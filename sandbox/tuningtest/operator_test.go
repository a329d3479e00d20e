//go:build e2e || bench

package tuningtest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// operator is one pod of the real binary, which the sandbox's kubelet runs. It is never restarted, so that tests see it exit.
type operator struct {
	process         *os.Process
	probes, metrics string
	exited          chan struct{}
}

// startOperator stops the operator, if one runs, and starts one with the platform as it is now.
func (w *world) startOperator() {
	w.stopOperator(syscall.SIGTERM)
	ctx, pods := w.t.Context(), w.core.Pods(operatorNamespace)
	document, err := json.Marshal(w.platform)
	require.NoError(w.t, err)
	pod, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "operator-"}, Spec: corev1.PodSpec{
		NodeName: w.systemNode(), ServiceAccountName: operatorName, RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{Name: "operator", Image: "operator", Args: []string{
			"--platform=" + string(document), "--leader-election-namespace=" + operatorNamespace,
			"--health-probe-bind-address=:8081", "--metrics-bind-address=:8080",
		}}},
	}}, create)
	require.NoError(w.t, err)
	w.t.Cleanup(func() {
		w.stopOperator(syscall.SIGTERM)
		logged, err := os.ReadFile(w.plane.LogFile(pod, "operator", 0))
		assert.NoError(w.t, err)
		if w.t.Failed() {
			w.t.Logf("the end of the operator's log:\n%s", logged[max(len(logged)-6000, 0):])
		}
		assert.NotRegexp(w.t, `(?i)panic|Server rejected event`, string(logged))
		assert.NoError(w.t, pods.Delete(context.Background(), pod.Name, *metav1.NewDeleteOptions(0)))
	})

	var status corev1.PodStatus
	w.eventually("the operator's pod runs", func() bool {
		current, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		status = current.Status
		return err == nil && status.Phase != corev1.PodPending
	})
	pid, err := strconv.Atoi(strings.TrimPrefix(status.ContainerStatuses[0].ContainerID, "process://"))
	require.NoError(w.t, err)
	o := &operator{probes: status.PodIP + ":8081", metrics: status.PodIP + ":8080", exited: make(chan struct{})}
	o.process, _ = os.FindProcess(pid)
	// The process is watched, and not the pod, since the API server may be down.
	go func() {
		for o.process.Signal(syscall.Signal(0)) == nil {
			time.Sleep(10 * time.Millisecond)
		}
		close(o.exited)
	}()
	w.operator = o
}

// systemNode has no GPU, and room for the pods that prepare runs' data.
func (w *world) systemNode() string {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.namespace + "-system", Labels: map[string]string{"pool": "system"}}}
	room := corev1.ResourceList{"pods": count(110), "cpu": count(8), "memory": count(32 << 30)}
	node.Status = corev1.NodeStatus{Capacity: room, Allocatable: room}
	if _, err := w.core.Nodes().Create(w.t.Context(), node, create); !apierrors.IsAlreadyExists(err) {
		require.NoError(w.t, err)
	}
	return node.Name
}

func (w *world) stopOperator(signal syscall.Signal) {
	if w.operator != nil {
		_ = w.operator.process.Signal(signal) // It may have exited already.
		<-w.operator.exited
	}
}

// page is "" unless the operator answers 200.
func page(address, path string) string {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}
