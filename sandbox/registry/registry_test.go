package registry

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
)

func TestArtifactRegistryNeedsATokenAndARepositoryAndKeepsWhatItGets(t *testing.T) {
	r := Registry{Cloud: cloud.Cloud{Dir: t.TempDir()}}
	// Each call has a new handler, as each run of the program has.
	call := func(method, token string) int {
		handler, err := r.Handler()
		require.NoError(t, err)
		request := httptest.NewRequest(method, "https://us-central1-docker.pkg.dev/v2/p/images/operator/manifests/tag", strings.NewReader("{}"))
		request.SetBasicAuth("oauth2accesstoken", token)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		return response.Code
	}
	assert.Equal(t, http.StatusUnauthorized, call(http.MethodPut, "wrong"))
	assert.Equal(t, http.StatusNotFound, call(http.MethodPut, cloud.AccessToken))

	repository := cloud.Resource{Type: cloud.Repository, ID: "projects/p/locations/us-central1/repositories/images", Props: cloud.Props{}}
	require.NoError(t, r.Cloud.Put(repository))
	assert.Equal(t, http.StatusNotFound, call(http.MethodHead, cloud.AccessToken))
	assert.Equal(t, http.StatusCreated, call(http.MethodPut, cloud.AccessToken))
	assert.Equal(t, http.StatusOK, call(http.MethodHead, cloud.AccessToken))
	assert.Equal(t, []string{"us-central1-docker.pkg.dev/p/images/operator:tag"}, r.Images())
}

func TestEveryProxyIsTrustedThroughTheAuthorityThatTheFirstOneMade(t *testing.T) {
	r := Registry{Cloud: cloud.Cloud{Dir: t.TempDir()}}
	trusted := x509.NewCertPool()
	for i := range 2 {
		env, err := r.Proxy(nil)
		require.NoError(t, err)
		if i == 0 {
			authority, err := os.ReadFile(r.path("authority.pem"))
			require.NoError(t, err)
			require.True(t, trusted.AppendCertsFromPEM(authority))
		}
		proxy, err := url.Parse(strings.TrimPrefix(env[0], "HTTPS_PROXY="))
		require.NoError(t, err)
		client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: trusted}}}
		response, err := client.Get("https://registry.invalid/v2/")
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, response.StatusCode)
		assert.NoError(t, response.Body.Close())
	}
}
