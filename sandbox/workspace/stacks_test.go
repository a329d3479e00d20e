package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
)

func TestWipeKeepsAStackThatLivesOnAnotherCluster(t *testing.T) {
	w := Workspace{Project: t.TempDir()}
	dir := w.Path("backend", ".pulumi", "stacks", "project")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	const namespace = `"kubernetes:core/v1:Namespace"`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "civo.json"), []byte(namespace), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "dev.json"), []byte(namespace+cloud.Cluster), 0o600))
	kept, err := w.Wipe()
	require.NoError(t, err)
	assert.Equal(t, []string{"civo"}, kept)
	assert.FileExists(t, filepath.Join(dir, "civo.json"))
	assert.NoFileExists(t, filepath.Join(dir, "dev.json"))
}

func TestACopiedConfigHasNeitherTheUsersProjectNorTheirSecrets(t *testing.T) {
	w := Workspace{Project: t.TempDir()}
	dev := "secretsprovider: gcpkms://key\nconfig:\n  gcp:project: real\n  gcp:zone: us-central1-a\n  hfToken:\n    secure: v1:abc\n"
	require.NoError(t, os.WriteFile(w.StackFile("dev"), []byte(dev), 0o600))
	require.NoError(t, w.CopyConfig("Pulumi.dev.yaml", "sandbox"))
	copied, err := os.ReadFile(w.StackFile("sandbox"))
	require.NoError(t, err)
	assert.YAMLEq(t, `config: {"gcp:project": sandbox-project, "gcp:zone": us-central1-a}`, string(copied))
}
