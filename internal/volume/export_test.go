package volume

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNothingOfTheVolumeButTheAdapterIsHandedOut(t *testing.T) {
	volume := t.TempDir()
	for _, file := range []string{"a/adapter_config.json", "a/README.md", "b/adapter_config.json", "private.jsonl"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(volume, file)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(volume, file), []byte("contents"), 0o600))
	}
	require.NoError(t, os.Symlink("../private.jsonl", filepath.Join(volume, "a/adapter_model.safetensors")))
	served := handler(volume, map[string]string{"id": "a", "gone": "c"})
	for path, status := range map[string]int{
		"/id/adapter_config.json": 200, "/id/adapter_model.safetensors": 404, "/id/README.md": 404, "/id/": 404, "/private.jsonl": 404,
		"/gone/adapter_config.json": 404, "/b/adapter_config.json": 503, "/id/..%2Fb%2Fadapter_config.json": 404,
	} {
		reply := httptest.NewRecorder()
		served.ServeHTTP(reply, httptest.NewRequest("GET", path, nil))
		assert.Equal(t, status, reply.Code, path)
		assert.Equal(t, status == 200, reply.Body.String() == "contents", path)
	}
}

func TestAPassingErrorOfTheVolumeIsNotAMissingFile(t *testing.T) {
	assert.Equal(t, 503, statusOf(&os.PathError{Op: "open", Err: syscall.EIO}))
}
