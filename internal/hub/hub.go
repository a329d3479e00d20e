// Package hub asks Hugging Face how large a model is, quickly enough for a preview.
package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	timeout = 2 * time.Second
	// A failure is kept too, or every preview without a way to the Hub would wait out the timeout.
	keepAnswer, keepFailure = 24 * time.Hour, 10 * time.Minute
)

// Query names a model. Revision and Token may be empty.
type Query struct{ ID, Revision, Token string }

// Model is what the Hub has said. A gated model's size is public, but its config is not.
type Model struct {
	Parameters map[string]float64 // how many the weights have of each type, such as BF16
	Config     json.RawMessage    `json:",omitempty"`
	// Failure says why one of the two is missing. It never names the model, which may be secret.
	Failure string
}

// LookUp returns within two seconds. As Hugging Face's own clients do, it asks HF_ENDPOINT if that is set.
func LookUp(query Query) (model Model) {
	endpoint := strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	file := cacheFile(endpoint, query)
	if stored, err := os.Stat(file); err == nil {
		text, _ := os.ReadFile(file)
		age := time.Since(stored.ModTime())
		if json.Unmarshal(text, &model) == nil && (age < keepFailure || age < keepAnswer && model.Failure == "") {
			return model
		}
	}
	model = ask(endpoint, query)
	// Without a cache the next preview is only slower.
	if text, err := json.Marshal(model); err == nil && file != "" && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = os.WriteFile(file, text, 0o600)
	}
	return model
}

func cacheFile(endpoint string, query Query) string {
	dir := os.Getenv("GPU_PLATFORM_CACHE")
	if usual, err := os.UserCacheDir(); dir == "" && err != nil {
		return ""
	} else if dir == "" {
		dir = filepath.Join(usual, "gke-gpu-platform")
	}
	return filepath.Join(dir, "model-sizes", fmt.Sprintf("%.16x.json", sha256.Sum256(fmt.Append(nil, endpoint, query))))
}

func ask(endpoint string, query Query) (model Model) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	infoPath, revision := "/api/models/"+query.ID, url.PathEscape(cmp.Or(query.Revision, "main"))
	if query.Revision != "" {
		infoPath += "/revision/" + revision
	}
	configErr := make(chan error)
	go func() {
		configErr <- get(ctx, endpoint+"/"+query.ID+"/resolve/"+revision+"/config.json", query.Token, &model.Config)
	}()
	var info struct {
		Safetensors struct{ Parameters map[string]float64 }
	}
	err := get(ctx, endpoint+infoPath+"?expand=safetensors", query.Token, &info)
	if model.Parameters = info.Safetensors.Parameters; err == nil && len(model.Parameters) == 0 {
		err = errors.New("the Hub does not give its size")
	}
	if err := cmp.Or(err, <-configErr); err != nil {
		model.Failure = err.Error()
	}
	return model
}

func get(ctx context.Context, address, token string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("HF_ENDPOINT is not a URL")
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("the Hub could not be reached within %s", timeout)
	}
	defer func() { _ = response.Body.Close() }()
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound:
		return fmt.Errorf("the Hub answered %d, as it does for a misspelt id, and for a gated or private model without an hfToken that may read it", status)
	case status != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, 8<<20)).Decode(into) != nil:
		return fmt.Errorf("the Hub's answer, with status %d, could not be read within %s", status, timeout)
	}
	return nil
}
