//go:build e2e

package tuningtest

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// settingsOf returns what the trainer in this pod would read.
func settingsOf(t *testing.T, pod corev1.Pod) (settings object) {
	require.NoError(t, json.Unmarshal([]byte(pod.Annotations["myorg.example.com/settings"]), &settings))
	return settings
}
