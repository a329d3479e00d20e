// Package gateway is one OpenAI endpoint for all of the stack's models. It knows nothing of Kubernetes:
// package pod tells it which replicas can answer, and passes its load on to the operator.
package gateway

import (
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gke-gpu-platform/operator/platform"
)

const (
	modelsPath      = "/v1/models"
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
)

// Only these paths reach a model. vLLM has routes under /v1 that load adapters, and others that skip its key.
var modelPaths = []string{chatPath, completionsPath, "/v1/embeddings", "/v1/responses", "/v1/messages"}

// Gateway is an http.Handler.
type Gateway struct {
	*router
	*keys
	callers   callers
	metrics   *metrics
	proxy     *httputil.ReverseProxy
	started   time.Time
	draining  atomic.Bool
	bodyBytes atomic.Int64
}

// New makes a gateway that has no routes yet. keyDigests has each key's SHA-256 by its name; with none, no key is asked for.
func New(config platform.Gateway, keyDigests map[string]string, registry prometheus.Registerer) (*Gateway, error) {
	g := &Gateway{router: newRouter(time.Duration(config.HoldSeconds) * time.Second), started: time.Now()}
	var keysErr, callersErr error
	g.keys, keysErr = newKeys(keyDigests, config.RequestsPerMinute)
	g.callers, callersErr = newCallers(config)
	g.metrics = newMetrics(registry, g.router)
	g.proxy = &httputil.ReverseProxy{
		Rewrite:        g.rewrite,
		Transport:      newUpstream(g.router),
		ModifyResponse: func(response *http.Response) error { return callOf(response.Request).watchAnswer(response) },
		ErrorHandler:   func(_ http.ResponseWriter, r *http.Request, err error) { callOf(r).fail(r.Context(), err) },
		BufferPool:     &buffers{},
		// The proxy would log every answer that is cut short, which the metrics count already.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	return g, errors.Join(keysErr, callersErr)
}

// call is one request, from its arrival to the end of its answer.
type call struct {
	*Gateway
	writer  http.ResponseWriter
	arrived time.Time
	path    string
	key     string // the key's name
	request
	status   int
	reserved int64 // its share of bodyBytes
	usage    usageTail
}

type callKey struct{}

func callOf(r *http.Request) *call { return r.Context().Value(callKey{}).(*call) }

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// This sends the client's next request to another replica. Closing idle connections would fail one that is being sent just then.
	if g.draining.Load() {
		w.Header().Set("Connection", "close")
	}
	// A base URL with a slash too many is a common slip.
	c := &call{Gateway: g, writer: w, arrived: time.Now(), path: path.Clean(r.URL.Path)}
	if c.path == "/health" {
		return
	}
	// The proxy ends a broken stream with a panic, so these are deferred.
	defer g.metrics.record(c)
	defer c.dropBody()
	if err := c.serve(r); err != nil {
		c.fail(r.Context(), err)
	}
}

func (c *call) serve(r *http.Request) (err error) {
	if err := c.callers.check(r); err != nil {
		return err
	}
	if c.key, err = c.authenticate(r.Header); err != nil {
		return err
	}
	isModels := c.path == modelsPath || strings.HasPrefix(c.path, modelsPath+"/")
	switch {
	case isModels && r.Method == http.MethodGet:
		return c.listModels()
	case !isModels && !slices.Contains(modelPaths, c.path):
		return refuse(http.StatusNotFound, "unknown_url", "There is no such route. The gateway has %s and %s.", modelsPath, strings.Join(modelPaths, ", "))
	case isModels || r.Method != http.MethodPost:
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "Use GET for %s, and POST for every other route.", modelsPath)
	}
	if err := c.charge(c.key); err != nil {
		return err
	}
	if err := c.read(r); err != nil {
		return err
	}
	leave, err := c.enter(c.model)
	if err != nil {
		return err
	}
	defer leave()
	c.proxy.ServeHTTP(c.writer, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	return nil
}

func (g *Gateway) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.URL.Scheme, out.URL.Path, out.URL.RawPath, out.URL.RawQuery, out.Host = "http", callOf(out).path, "", "", ""
	out.Header.Set("Content-Type", "application/json")
	// The answer is read for its token counts, so it must not be compressed.
	out.Header.Del("Accept-Encoding")
	out.Header.Del("Expect")
	// Without keys of its own, the gateway passes on a key that is meant for the model server.
	if len(g.byDigest) > 0 {
		out.Header.Del("Authorization")
		out.Header.Del(keyHeader)
	}
}

// listModels answers from the routes, and so wakes no model.
func (c *call) listModels() error {
	routes := c.currentRoutes()
	card := func(name string) map[string]any {
		card := map[string]any{"id": name, "object": "model", "created": c.started.Unix(), "owned_by": "gke-gpu-platform", "parent": nil}
		if parent := routes[name].Parent; parent != "" {
			card["parent"] = parent
		}
		return card
	}
	if name, one := strings.CutPrefix(c.path, modelsPath+"/"); one {
		if _, known := routes[name]; !known {
			return unknownModel(name)
		}
		c.reply(http.StatusOK, card(name))
		return nil
	}
	cards := []any{}
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		cards = append(cards, card(name))
	}
	c.reply(http.StatusOK, map[string]any{"object": "list", "data": cards})
	return nil
}

func unknownModel(name string) error {
	return refuse(http.StatusNotFound, "model_not_found", "The model %.130q does not exist. GET %s lists those that do.", name, modelsPath)
}
