package image

import (
	"archive/tar"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
)

func write(t *testing.T, path, contents string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o644))
}

// inSmallProject moves to a project whose operator compiles in a moment.
func inSmallProject(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	for _, folder := range sources[2:] {
		require.NoError(t, os.MkdirAll(folder, 0o700))
	}
	write(t, "go.mod", "module operator\n")
	write(t, "go.sum", "")
	write(t, "cmd/operator/main.go", "package main\n\nfunc main() {}\n")
}

// privateRegistry listens on loopback and wants the login me:secret.
func privateRegistry(t *testing.T) (host string, requests *atomic.Int32) {
	requests = &atomic.Int32{}
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://"), requests
}

func publish(t *testing.T, host, password string, preview bool, secretKeys ...string) (image string, err error) {
	config := `{tuning: {imageRepository: "` + host + `/operator"}, registryAuth: '{"auths": {"https://` + host + `/v1/": {"username": "me", "password": "` + password + `"}}}'}`
	_, err = stacktest.Run(t, stacktest.Source(t, config), preview, func(ctx *pulumi.Context) error {
		ctx.Export("image", Publish(ctx, stacktest.Plan(t, config, secretKeys...), nil).ToStringOutput().ApplyT(func(published string) string {
			image = published
			return published
		}))
		return nil
	})
	return image, err
}

func TestOnlyAnUpdateBuildsAndOnlyWhenTheTagIsAbsent(t *testing.T) {
	inSmallProject(t)
	host, requests := privateRegistry(t)
	path := os.Getenv("PATH")

	t.Setenv("PATH", "") // any build now fails
	previewed, err := publish(t, host, "secret", true)
	require.NoError(t, err)
	assert.Zero(t, requests.Load())

	t.Setenv("PATH", path)
	image, err := publish(t, host, "secret", false)
	require.NoError(t, err)
	assert.Equal(t, previewed, image)

	t.Setenv("PATH", "")
	_, err = publish(t, host, "secret", false)
	require.NoError(t, err)
}

func TestALoginGoesToItsOwnRegistryAndNoOther(t *testing.T) {
	inSmallProject(t)
	plan := stacktest.Plan(t, `registryAuth: '{"auths": {"https://index.docker.io/v1/": {"auth": "bWU6c2VjcmV0"}}}'`)
	for image, password := range map[string]string{"docker.io/me/operator": "secret", "me/operator": "secret", "example.com/operator": ""} {
		repository, err := name.NewRepository(image)
		require.NoError(t, err)
		login, err := loginFor(nil, plan, repository.Registry)
		require.NoError(t, err)
		sent, err := login.Authorization()
		require.NoError(t, err)
		assert.Equal(t, password, sent.Password, image)
	}
}

func TestImageHoldsOnlyTheBinaryAndIsReproducible(t *testing.T) {
	inSmallProject(t)
	image, err := build(t.Context(), sourceDir())
	require.NoError(t, err)
	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	require.NoError(t, err)
	assert.Equal(t, "operator", header.Name)
	assert.EqualValues(t, 0o555, header.Mode)
	_, err = files.Next()
	assert.ErrorIs(t, err, io.EOF)

	inSmallProject(t)
	again, err := build(t.Context(), sourceDir())
	require.NoError(t, err)
	first, err := image.Digest()
	require.NoError(t, err)
	second, err := again.Digest()
	require.NoError(t, err)
	assert.Equal(t, first, second)
}

func TestRefusedLoginNamesTheWayOutAndNotThePassword(t *testing.T) {
	inSmallProject(t)
	host, _ := privateRegistry(t)
	_, err := publish(t, host, "wrong-marker", false)
	require.ErrorContains(t, err, "tuning.operatorImage")
	assert.NotContains(t, err.Error(), "marker")
}

func TestAFailedPushDoesNotNameASecretRepository(t *testing.T) {
	inSmallProject(t)
	host, _ := privateRegistry(t)
	_, err := publish(t, host, "wrong", false, "tuning")
	require.ErrorContains(t, err, "set tuning.operatorImage")
	assert.NotContains(t, err.Error(), host)
	assert.NotContains(t, err.Error(), "/operator")
}

func TestTagChangesWithTheSourceAndNotWithTests(t *testing.T) {
	inSmallProject(t)
	for file, changes := range map[string]bool{
		"internal/operator/run/run.go": true, "trainer/train.py": true, "trainer/parameters.json": true, "go.sum": true,
		"internal/operator/run/run_test.go": false, "trainer/tests/test_a.py": false, "trainer/__pycache__/a.pyc": false, "trainer/.venv/a.py": false,
		"api/v1/testdata/a.json": false, "settings/settings.go": false,
	} {
		before, err := sourceHash(sourceDir())
		require.NoError(t, err)
		write(t, file, "new")
		after, err := sourceHash(sourceDir())
		require.NoError(t, err)
		assert.Equal(t, changes, before != after, file)
	}
}

func TestTheHashCoversEveryFileThatIsCompiledIn(t *testing.T) {
	t.Chdir("../..")
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .EmbedFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}`
	compiled, err := exec.Command("go", "list", "-deps", "-f", format, "./cmd/operator").Output()
	require.NoError(t, err)
	hashed, err := sourceFiles(os.DirFS("."))
	require.NoError(t, err)
	assert.ElementsMatch(t, strings.Fields("go.mod go.sum "+strings.ReplaceAll(string(compiled), "gke-gpu-platform/", "")), hashed)
}
