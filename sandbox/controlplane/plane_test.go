//go:build e2e

package controlplane_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/controlplane"
)

func TestControlPlane(t *testing.T) {
	ctx, dir := t.Context(), filepath.Join(t.TempDir(), "a space")
	plane, err := controlplane.Start(ctx, dir, controlplane.LocalPods{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	_, err = plane.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{corev1.LabelHostname: "node"}},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"pods": resource.MustParse("10")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	pods := plane.Client.CoreV1().Pods("default")
	create := func(t *testing.T, name string, policy corev1.RestartPolicy) {
		_, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
			RestartPolicy:  policy,
			InitContainers: []corev1.Container{{Name: "init", Image: "image"}},
			Containers:     []corev1.Container{{Name: "main", Image: "image"}},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	phase := func(name string) corev1.PodPhase {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "gone"
		}
		return pod.Status.Phase
	}
	await := func(t *testing.T, name string, want corev1.PodPhase) {
		require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, want, phase(name)) }, 20*time.Second, 100*time.Millisecond)
	}

	t.Run("a server keeps running and a task succeeds", func(t *testing.T) {
		create(t, "server", corev1.RestartPolicyAlways)
		create(t, "task", corev1.RestartPolicyNever)
		await(t, "task", corev1.PodSucceeded)
		assert.Equal(t, corev1.PodRunning, phase("server"))
	})
	t.Run("a manual pod is left alone and can be slow to stop", func(t *testing.T) {
		require.NoError(t, plane.AnnotateNewPods(ctx, "default", controlplane.Manual, "true"))
		require.NoError(t, plane.AnnotateNewPods(ctx, "default", controlplane.StopAfter, "4s"))
		create(t, "manual", corev1.RestartPolicyNever)
		time.Sleep(time.Second)
		require.NoError(t, pods.Delete(ctx, "manual", metav1.DeleteOptions{}))
		time.Sleep(time.Second)
		assert.Equal(t, corev1.PodPending, phase("manual"))
		await(t, "manual", "gone")
	})
	t.Run("the API server comes back with its objects", func(t *testing.T) {
		require.NoError(t, plane.HaltAPIServer())
		_, err := pods.Get(ctx, "server", metav1.GetOptions{})
		require.Error(t, err)
		require.NoError(t, plane.RestartAPIServer(ctx))
		assert.Equal(t, corev1.PodRunning, phase("server"))
	})
	t.Run("a stopped control plane starts again with its objects", func(t *testing.T) {
		require.NoError(t, plane.Stop())
		require.Empty(t, plane.PIDs())
		_, err := controlplane.Start(ctx, dir, controlplane.LocalPods{})
		require.NoError(t, err)
		assert.Equal(t, corev1.PodRunning, phase("server"))
	})
}
