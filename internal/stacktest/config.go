// Package stacktest runs the program, or one layer of it, against Pulumi's mocks for tests.
package stacktest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/settings"
)

// The project's name differs from the real one, as it does after pulumi new.
const project = "renamed"

// Source turns a stack file's config into what the engine would hand over: text for every top-level key.
// It adds a Google project and a zone, unless the config names a region or an existing cluster.
func Source(t testing.TB, config string, secretKeys ...string) settings.Source {
	t.Helper()
	var given map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(config), &given))
	source := settings.Source{Project: project, Stack: "dev", Values: map[string]string{}}
	if given["existingCluster"] == nil {
		source.Values["gcp:project"] = "test-project"
		if given["gcp:region"] == nil {
			source.Values["gcp:zone"] = "us-central1-a"
		}
	}
	for key, value := range given {
		value = datesAsText(value)
		text, isText := value.(string)
		if !isText && value != nil {
			encoded, err := json.Marshal(value)
			require.NoError(t, err)
			text = string(encoded)
		}
		source.Values[fullKey(key)] = text
	}
	for _, key := range secretKeys {
		source.SecretKeys = append(source.SecretKeys, fullKey(key))
	}
	return source
}

// datesAsText turns each unquoted YAML date into text, as the Pulumi engine does.
func datesAsText(value any) any {
	switch value := value.(type) {
	case time.Time:
		return value.String()
	case []any:
		for i, item := range value {
			value[i] = datesAsText(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = datesAsText(item)
		}
	}
	return value
}

func fullKey(key string) string {
	if strings.Contains(key, ":") {
		return key
	}
	return project + ":" + key
}

// Plan resolves a config that must be valid.
func Plan(t testing.TB, config string, secretKeys ...string) *settings.Plan {
	t.Helper()
	plan, err := settings.Resolve(Source(t, config, secretKeys...))
	require.NoError(t, err)
	return plan
}

// StackFile returns the config section of a stack file.
func StackFile(t testing.TB, path string) string {
	t.Helper()
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	var file struct{ Config yaml.Node }
	require.NoError(t, yaml.Unmarshal(contents, &file))
	config, err := yaml.Marshal(&file.Config)
	require.NoError(t, err)
	return string(config)
}

// Kubeconfig leads to a made-up existing cluster. KubeconfigKey is the private key in it.
const (
	KubeconfigKey = "TUFSS0VSLUtFWQ=="
	Kubeconfig    = `{"apiVersion": "v1", "kind": "Config", "current-context": "civo",
  "contexts": [{"name": "civo", "context": {"cluster": "gpu-cluster", "user": "admin"}}],
  "clusters": [{"name": "gpu-cluster", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority-data": "Q0E="}}],
  "users": [{"name": "admin", "user": {"client-key-data": "` + KubeconfigKey + `"}}]}`
)

// Existing is the config of a stack on that cluster, with more keys for the existingCluster section.
func Existing(moreKeys string) string {
	quoted, _ := json.Marshal(Kubeconfig)
	return "gpuQuota: 2\nexistingCluster: {kubeconfig: " + string(quoted) + ", " + moreKeys + "}\n"
}

// HomeWithKubeconfig gives the test a home folder with the kubeconfig that examples/civo.yaml names.
func HomeWithKubeconfig(t testing.TB) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	require.NoError(t, os.Mkdir(filepath.Join(home, ".kube"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".kube/civo-gpu.yaml"), []byte(Kubeconfig), 0o600))
}
