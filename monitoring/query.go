package monitoring

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

var pollInterval = 5 * time.Second

var errDenied = errors.New("reading metrics takes roles/monitoring.viewer")

// awaitSeries asks a Prometheus API until the query has a result, or ctx ends. It calls announce if it has to wait.
func awaitSeries(ctx context.Context, address, token, query string, announce func() error) error {
	cause := errors.New("it has not been written")
	for tries := 0; ; tries++ {
		found, err := hasSeries(ctx, address+"?query="+url.QueryEscape(query), token)
		if found || errors.Is(err, errDenied) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			cause = err
		}
		if tries == 0 {
			if err := announce(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", cause)
		case <-time.After(pollInterval):
		}
	}
}

func hasSeries(ctx context.Context, address, token string) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
		err := fmt.Errorf("%s: %s", response.Status, body)
		if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
			err = fmt.Errorf("%w; %w", err, errDenied)
		}
		return false, err
	}
	var answer struct {
		Data struct{ Result []json.RawMessage }
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return len(answer.Data.Result) > 0, err
}
