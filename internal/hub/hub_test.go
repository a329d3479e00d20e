package hub

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func serve(t *testing.T, handler http.HandlerFunc) *atomic.Int32 {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { calls.Add(1); handler(w, r) }))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("GPU_PLATFORM_CACHE", t.TempDir())
	return &calls
}

func TestAGatedModelsSizeIsKnownWithoutATokenAndAnswersAreKept(t *testing.T) {
	calls := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.RequestURI == "/api/models/org/name/revision/refs%2Fpr%2F1?expand=safetensors":
			_, _ = io.WriteString(w, `{"safetensors": {"parameters": {"BF16": 5}, "total": 5}}`)
		case r.RequestURI == "/org/name/resolve/refs%2Fpr%2F1/config.json" && r.Header.Get("Authorization") == "Bearer hf_marker":
			_, _ = io.WriteString(w, `{"model_type":"llama"}`)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	query := Query{ID: "org/name", Revision: "refs/pr/1"}
	gated := LookUp(query)
	assert.Equal(t, map[string]float64{"BF16": 5}, gated.Parameters)
	assert.Contains(t, gated.Failure, "hfToken")

	query.Token = "hf_marker"
	whole := LookUp(query)
	assert.Equal(t, Model{Parameters: gated.Parameters, Config: []byte(`{"model_type":"llama"}`)}, whole)
	assert.Equal(t, whole, LookUp(query))
	assert.EqualValues(t, 4, calls.Load())
}

func TestASilentHubIsGivenUpOnAndAskedAgainOnlyLater(t *testing.T) {
	var isBack atomic.Bool
	calls := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !isBack.Load() {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, `{"safetensors": {"parameters": {"F16": 1}}}`)
	})
	query := Query{ID: "org/name"}
	assert.Contains(t, LookUp(query).Failure, "could not be reached within 2s")
	isBack.Store(true)
	assert.NotEmpty(t, LookUp(query).Failure)
	assert.EqualValues(t, 2, calls.Load())

	require.NoError(t, os.Chtimes(cacheFile(os.Getenv("HF_ENDPOINT"), query), time.Time{}, time.Now().Add(-keepFailure)))
	assert.Empty(t, LookUp(query).Failure)
}
