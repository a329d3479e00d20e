// Package gateway is one OpenAI endpoint for all of the stack's models. It knows nothing of Kubernetes:
// package pod tells it which replicas can answer, and passes its load on to the operator.
package gateway

import (
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net"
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

// modelPaths has the only paths that reach a model, each with the path that the model gets. vLLM has routes under /v1
// that load adapters, and asks for its own key only under /v1 and /v2.
var modelPaths = map[string]string{
	chatPath: chatPath, completionsPath: completionsPath, "/v1/responses": "/v1/responses", "/v1/embeddings": "/v1/embeddings",
	"/v1/messages": "/v1/messages", "/v1/messages/count_tokens": "/v1/messages/count_tokens",
	"/rerank": "/v1/rerank", "/v1/rerank": "/v1/rerank", "/v2/rerank": "/v2/rerank", "/score": "/v1/score", "/v1/score": "/v1/score",
	"/tokenize": "/tokenize", "/detokenize": "/detokenize",
}

// Gateway is an http.Handler.
type Gateway struct {
	*router
	*keys
	callers  callers
	metrics  *metrics
	proxy    *httputil.ReverseProxy
	started  time.Time
	draining atomic.Bool
	bodies   *budget
	buffers  buffers
}

// New makes a gateway that has no routes yet. keyDigests has each key's SHA-256 by its name; with none, no key is asked for.
func New(config platform.Gateway, keyDigests map[string]string, registry prometheus.Registerer) (*Gateway, error) {
	g := &Gateway{router: newRouter(time.Duration(config.HoldSeconds) * time.Second), started: time.Now(), bodies: newBudget(maxBodyBytesInAll)}
	var keysErr, callersErr error
	g.keys, keysErr = newKeys(keyDigests, config.RequestsPerMinute)
	g.callers, callersErr = newCallers(config)
	g.metrics = newMetrics(registry, g.router)
	g.proxy = &httputil.ReverseProxy{
		Rewrite:        g.rewrite,
		Transport:      newUpstream(g.router),
		ModifyResponse: func(response *http.Response) error { return callOf(response.Request).watchAnswer(response) },
		ErrorHandler:   func(_ http.ResponseWriter, r *http.Request, err error) { callOf(r).fail(r.Context(), err) },
		BufferPool:     &g.buffers,
		// The proxy would log every answer that is cut short, which the metrics count already.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	return g, errors.Join(keysErr, callersErr)
}

// SetRoutes replaces the routes, which the caller must not change afterwards.
func (g *Gateway) SetRoutes(routes map[string]Route) {
	g.setRoutes(routes)
	g.metrics.forgetAllBut(routes, time.Now())
}

// call is one request, from its arrival to the end of its answer.
type call struct {
	*Gateway
	writer  http.ResponseWriter
	arrived time.Time
	path    string
	key     string // the key's name
	request
	route    Route  // as it was when the request arrived; empty for a name that is not served
	id       string // what the chosen replica calls the adapter, unless that is its name
	owner    owner
	reserved int // its share of bodies

	status int
	// reached says that a replica has the request, and ended that its answer has been read to the end.
	reached, ended bool
	meter          meter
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
	case r.Method == http.MethodOptions:
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "A browser's page can't call the gateway. Call it from your application's server.")
	case !isModels && modelPaths[c.path] == "":
		return refuse(http.StatusNotFound, "unknown_url", "There is no such route. The gateway has %s and %s.", modelsPath, strings.Join(slices.Sorted(maps.Keys(modelPaths)), ", "))
	case isModels || r.Method != http.MethodPost:
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "Use GET for %s, and POST for every other route.", modelsPath)
	}
	if err := c.charge(c.key); err != nil {
		return err
	}
	// Without keys, the address is all that tells one caller from another.
	if c.owner.caller = c.key; c.key == "" {
		c.owner.caller, _, _ = net.SplitHostPort(r.RemoteAddr)
	}
	body, err := c.readBody(r)
	if err != nil {
		return err
	}
	if c.request, err = parse(c.path, body); err != nil {
		return err
	}
	leave, err := c.enter(c)
	if err != nil {
		return err
	}
	defer leave()
	if err := c.reserveFor(c.route.Deployment); err != nil {
		return err
	}
	c.proxy.ServeHTTP(c.writer, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	return nil
}

func (g *Gateway) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.URL.Scheme, out.URL.Path, out.URL.RawPath, out.URL.RawQuery, out.Host = "http", modelPaths[callOf(out).path], "", "", ""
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
		card := map[string]any{"id": name, "object": "model", "created": c.started.Unix(), "owned_by": "gke-gpu-platform", "parent": nil, "max_model_len": nil}
		if routes[name].IsAdapter {
			card["parent"] = routes[name].Model
		}
		if length := routes[name].MaxModelLen; length > 0 {
			card["max_model_len"] = length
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
