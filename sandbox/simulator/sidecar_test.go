//go:build e2e

package simulator

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/controlplane"
)

func TestTheSidecarGetsWhatTheAnnotationsSay(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), t.TempDir(), controlplane.LocalPods{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, InstallFUSESidecar(t.Context(), plane))
	admit := func(given string, initContainers ...corev1.Container) (*corev1.Pod, error) {
		annotations := map[string]string{}
		for pair := range strings.FieldsSeq(given) {
			key, value, _ := strings.Cut(pair, "=")
			annotations["gke-gcsfuse/"+key] = value
		}
		return plane.DryRunPod(t.Context(), metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Annotations: annotations}, initContainers...)
	}

	for given, want := range map[string]string{
		"": `{"requests": {"cpu": "250m", "memory": "256Mi", "ephemeral-storage": "5Gi"}}`,
		"cpu-request=1 cpu-limit=2 memory-limit=0 ephemeral-storage-request=0": `
			{"requests": {"cpu": "1", "memory": "256Mi"}, "limits": {"cpu": "2"}}`,
		"cpu-request=1 memory-limit=1Gi ephemeral-storage-request=1Gi ephemeral-storage-limit=0": `
			{"requests": {"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi"}, "limits": {"cpu": "1", "memory": "1Gi"}}`,
	} {
		pod, err := admit("volumes=true "+given, corev1.Container{Name: "own", Image: "own"})
		require.NoError(t, err, given)
		require.Len(t, pod.Spec.InitContainers, 2, given)
		sidecar := pod.Spec.InitContainers[0]
		assert.Equal(t, new(corev1.ContainerRestartPolicyAlways), sidecar.RestartPolicy, "or its requests would not add to the pod's")
		got, err := json.Marshal(sidecar.Resources)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), given)
	}
	for _, given := range []string{"", "volumes=false"} {
		pod, err := admit(given)
		require.NoError(t, err)
		assert.Empty(t, pod.Spec.InitContainers, given)
	}
	_, err = admit("volumes=true cpu-limit=plenty")
	assert.ErrorContains(t, err, "quantities must match")
}
