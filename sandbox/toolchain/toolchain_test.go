package toolchain

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFailedInstallLeavesNoToolAndParallelOnesRunOnce(t *testing.T) {
	t.Setenv(CacheVariable, t.TempDir())
	tool := Tool{Name: "tool", Version: "1", install: func(_ context.Context, _ Tool, into string) error {
		return errors.Join(os.MkdirAll(filepath.Join(into, "half"), 0o700), errors.New("cut short"))
	}}
	require.ErrorContains(t, Install(t.Context(), tool), "cut short")
	assert.NoDirExists(t, tool.Dir())

	var runs atomic.Int32
	tool.install = func(_ context.Context, _ Tool, into string) error {
		runs.Add(1)
		return os.Mkdir(into, 0o700)
	}
	var installs sync.WaitGroup
	for range 4 {
		installs.Go(func() { assert.NoError(t, Install(t.Context(), tool)) })
	}
	installs.Wait()
	assert.EqualValues(t, 1, runs.Load())
	assert.DirExists(t, tool.Dir())
}

func TestVersionsAndFlagsAgreeWithTheFilesThatPinThem(t *testing.T) {
	read := func(names ...string) string {
		text, err := os.ReadFile(filepath.Join("../..", filepath.Join(names...)))
		require.NoError(t, err)
		return string(text)
	}
	assert.Contains(t, read(KWOK.module, "go.mod"), "sigs.k8s.io/kwok v"+KWOK.Version)
	assert.Contains(t, read(Pulumi.module, "go.mod"), "pulumi/pkg/v3 v"+Pulumi.Version)
	assert.Contains(t, read(LanguageHost.module, "go.mod"), "pulumi/sdk/v3 v"+LanguageHost.Version)
	release, commit, _ := strings.Cut(KubernetesProvider.Version, "+")
	assert.Regexp(t, `provider/v4 v\S+-`+commit, read(KubernetesProvider.module, "go.mod"))
	assert.Contains(t, read("go.mod"), "pulumi-kubernetes/sdk/v4 v"+release)
	for _, variable := range GoEnv {
		assert.Contains(t, read("Makefile"), "export "+strings.Replace(variable, "=", " := ", 1)+"\n")
	}
}

func TestWithoutMicromambaOnlyTheNeededReleasesAreDownloaded(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/kubectl", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("kubectl")) })
	mux.HandleFunc("/etcd.tar.gz", func(w http.ResponseWriter, _ *http.Request) {
		compressed := gzip.NewWriter(w)
		archive := tar.NewWriter(compressed)
		assert.NoError(t, errors.Join(archive.WriteHeader(&tar.Header{Name: "etcd-v3/etcd", Mode: 0o755}), archive.Close(), compressed.Close()))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	bin := t.TempDir()
	addresses := []string{server.URL + "/kubectl", server.URL + "/etcd.tar.gz#etcd", server.URL + "/prometheus.tar.gz#prometheus"}
	require.NoError(t, downloadReleases(t.Context(), addresses, bin))
	assert.FileExists(t, filepath.Join(bin, "kubectl"))
	assert.FileExists(t, filepath.Join(bin, "etcd"))
	assert.ErrorContains(t, downloadReleases(t.Context(), []string{server.URL + "/kube-scheduler"}, bin), "404")
}
