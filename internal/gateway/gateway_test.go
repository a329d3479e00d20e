package gateway

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"gke-gpu-platform/internal/contract"
)

const (
	theKey   = "sk-marker"
	theID    = "0b0c5e3a-run-uid"
	question = `{"model": "m", "messages": [{"role": "user", "content": "hello"}]}`
	streamed = `{"model": "m", "stream": true}`
)

type world struct {
	*Gateway
	t        *testing.T
	url      string
	registry *prometheus.Registry
	logged   logLines
}

// logLines keeps the first lines of the log.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func digestOf(key string) map[string]string {
	return map[string]string{"app": fmt.Sprintf("%x", sha256.Sum256([]byte(key)))}
}

// setCallers gives the main namespace and the teams a and b a key each.
func (w *world) setCallers(change func(*contract.Callers)) {
	callers := contract.Callers{MainNamespace: "main", KeysRequired: true, Namespaces: map[string]contract.Caller{
		"main": {KeyDigests: digestOf(theKey)}, "a": {KeyDigests: digestOf("sk-a")}, "b": {KeyDigests: digestOf("sk-b")},
	}}
	change(&callers)
	require.NoError(w.t, w.SetCallers(callers, "secret"))
}

func newWorld(t *testing.T, config contract.Gateway, replicas ...http.HandlerFunc) *world {
	w := &world{t: t, registry: prometheus.NewRegistry(), logged: make(logLines, 100)}
	var err error
	w.Gateway, err = New(config, w.registry, slog.NewJSONHandler(w.logged, nil))
	require.NoError(t, err)
	w.setCallers(func(*contract.Callers) {})
	w.url = "http://" + w.listen(w.ServeHTTP)
	var addresses []string
	for _, replica := range replicas {
		addresses = append(addresses, w.listen(replica))
	}
	w.route(addresses...)
	return w
}

var patient = contract.Gateway{HoldSeconds: 60}

func (w *world) listen(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	w.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.Listener.Addr().String()
}

func (w *world) route(replicas ...string) {
	ids := map[string]string{}
	for _, replica := range replicas {
		ids[replica] = theID
	}
	w.SetRoutes(Routes{
		{Model: "m"}:         {Deployment: "llm", Model: "m", MaxModelLen: 50, Replicas: replicas, Reason: "it waits for a GPU node."},
		{Model: "org/tuned"}: {Deployment: "llm", Model: "m", IsAdapter: true, Replicas: replicas, IDs: ids},
		{Model: "org/off"}:   {Deployment: "off", Model: "m", IsAdapter: true, Closed: true, Reason: "the stack is paused."},
	})
}

func (w *world) send(ctx context.Context, route string, body io.Reader, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, w.url+path, body)
	require.NoError(w.t, err)
	request.Header.Set("Authorization", "Bearer "+theKey)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return http.DefaultClient.Do(request)
}

const chat = "POST " + chatPath

func (w *world) ask(route, body string, headers ...string) (*http.Response, string) {
	response, err := w.send(w.t.Context(), route, strings.NewReader(body), headers...)
	require.NoError(w.t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(w.t, err)
	return response, string(text)
}

func (w *world) awaitMetric(line string) {
	w.t.Helper()
	require.EventuallyWithT(w.t, func(t *assert.CollectT) {
		page := httptest.NewRecorder()
		promhttp.HandlerFor(w.registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest("GET", "/", nil))
		assert.Contains(t, page.Body.String(), line+"\n")
	}, 20*time.Second, 5*time.Millisecond)
}

func say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, text)
	}
}

func sayEvents(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		say(text)(w, r)
	}
}

func TestBadRequestsGetOpenAIsErrorsAndWakeNothing(t *testing.T) {
	w := newWorld(t, patient, func(http.ResponseWriter, *http.Request) { t.Error("it reached a model") })
	for _, c := range []struct {
		route, body, key string
		status           int
		code             string
	}{
		{chat, question, "Bearer wrong", 401, "invalid_api_key"},
		{chat, question, " ", 401, "invalid_api_key"},
		{"GET /v1/models", "", theKey, 401, "invalid_api_key"},
		{chat, `{"model": "m"`, "", 400, "invalid_json"},
		{chat, "", "", 400, "invalid_json"},
		{chat, strings.Repeat("[", 20<<20), "", 400, "invalid_json"},
		{chat, `{"messages": [{"model": "m"}]}`, "", 400, "missing_model"},
		{chat, `{"model": 7}`, "", 400, "missing_model"},
		{chat, `["model", "m"]`, "", 400, "missing_model"},
		{chat, `{"model": "m", "model": "other"}`, "", 404, "model_not_found"},
		{chat, `{"model": "org/off"}`, "", 503, "model_unavailable"},
		{"GET /v1/models/other", "", "", 404, "model_not_found"},
		{"GET " + chatPath, "", "", 405, "method_not_allowed"},
		{"POST /v1/load_lora_adapter", question, "", 404, "unknown_url"},
		{"POST /v1/completions/../unload_lora_adapter", question, "", 404, "unknown_url"},
		{"POST /invocations", question, "", 404, "unknown_url"},
		{"OPTIONS " + chatPath, "", "", 405, "method_not_allowed"},
		{"GET /metrics", "", "", 404, "unknown_url"},
	} {
		var headers []string
		if c.key != "" {
			headers = []string{"Authorization", c.key}
		}
		response, text := w.ask(c.route, c.body, headers...)
		assert.Equal(t, c.status, response.StatusCode, text)
		assert.Equal(t, c.code, gjson.Get(text, "error.code").Str)
		assert.NotEmpty(t, gjson.Get(text, "error.message").Str)
		assert.Equal(t, c.status == 503, response.Header.Get("X-Should-Retry") == "false", "a paused stack is not worth a retry")
	}
	assert.Empty(t, w.TakeLoad())
	w.awaitMetric(`gateway_requests_total{key="app",model="",status="404",team="main"} 6`)
}

func TestABodyOverTheLimitIsRefusedWhetherOrNotItsLengthIsGiven(t *testing.T) {
	w := newWorld(t, patient, say("ok"))
	padded := func(size int) string { return question + strings.Repeat(" ", size-len(question)) }
	for _, length := range []int64{maxBodyBytes + 1, -1} {
		request, reply := httptest.NewRequest("POST", chatPath, strings.NewReader(padded(maxBodyBytes+1))), httptest.NewRecorder()
		request.ContentLength, request.Header[keyHeader] = length, []string{theKey}
		w.ServeHTTP(reply, request)
		assert.Equal(t, 413, reply.Code)
	}
	assert.Zero(t, w.bodies.inUse())
	_, text := w.ask(chat, padded(maxBodyBytes))
	assert.Equal(t, "ok", text)

	require.True(t, w.bodies.take(owner{caller: "app"}, maxBodyBytesInAll/2))
	_, text = w.ask(chat, question)
	assert.Contains(t, text, "gateway_busy")
}

func TestAModelGetsTheRequestAsSentButNotTheKey(t *testing.T) {
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprint(w, r.URL, " ", r.Header.Get("Content-Type"), " ", r.Header.Get("Authorization"), r.Header.Get(keyHeader), string(body))
	})
	large := `{"model": "m", "prompt": "` + strings.Repeat("x", 100_000) + `"}`
	for sent, passed := range map[string]string{question: question, "\ufeff" + question + "\r\n": question, large: large} {
		_, text := w.ask("POST /v1//chat/completions/?x=1", sent, "Content-Type", "application/x-www-form-urlencoded", keyHeader, theKey)
		assert.Equal(t, chatPath+" application/json "+strings.TrimSuffix(passed, "}")+`,"cache_salt":"`+hashOf("secret", "main")+`"}`, text)
	}
	w.setCallers(withoutKeys)
	_, text := w.ask(chat, question)
	assert.Contains(t, text, theKey, "without keys of its own, the key is the model's")
}

func TestModelsAreListedWithoutWaking(t *testing.T) {
	w := newWorld(t, patient)
	_, text := w.ask("GET /v1/models", "")
	assert.Equal(t, `["m","org/off","org/tuned"]`, gjson.Get(text, "data.#.id").Raw)
	assert.Equal(t, `[50,null,null]`, gjson.Get(text, "data.#.max_model_len").Raw)
	_, text = w.ask("GET /v1/models/org%2Foff", "")
	assert.Equal(t, "m", gjson.Get(text, "parent").Str)
	assert.Empty(t, w.TakeLoad())
}

func TestAStreamIsNotBufferedAndItsClientCanCancelIt(t *testing.T) {
	canceled := make(chan struct{})
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		sayEvents("data: first\n\n")(w, r)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(canceled)
	})
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	response, err := w.send(ctx, chat, strings.NewReader(streamed))
	require.NoError(t, err)
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	assert.Equal(t, "data: first\n", line)
	assert.Equal(t, map[string]int{"llm": 1}, w.TakeLoad())
	leave()
	<-canceled
	w.awaitMetric(`gateway_requests_total{key="app",model="m",status="499",team="main"} 1`)
	w.TakeLoad()
	assert.Empty(t, w.TakeLoad())
}

func TestARequestIsHeldUntilAReplicaComes(t *testing.T) {
	w := newWorld(t, patient)
	answers := make(chan string)
	for range 2 { // A second wake must work as the first did.
		w.route()
		go func() { _, text := w.ask(chat, question); answers <- text }()
		w.awaitMetric("gateway_held_requests 1")
		assert.Equal(t, 1, w.TakeLoad()["llm"])
		w.route(w.listen(say("awake")))
		assert.Equal(t, "awake", <-answers)
		w.awaitMetric("gateway_held_requests 0")
	}
}

func TestHoldingHasBounds(t *testing.T) {
	w := newWorld(t, contract.Gateway{HoldSeconds: 1})
	response, text := w.ask(chat, question)
	assert.Equal(t, 503, response.StatusCode)
	assert.Equal(t, "30", response.Header.Get("Retry-After"))
	assert.Contains(t, text, "not ready within 1 seconds: it waits for a GPU node.")

	for budget, amount := range map[*budget]int{w.held: maxHeld / 2, w.heldBytes: maxHeldBytes / 2} {
		require.True(t, budget.take(owner{"app", "llm"}, amount))
		response, _ = w.ask(chat, question)
		assert.Equal(t, 429, response.StatusCode)
		budget.giveBack(owner{"app", "llm"}, amount)
	}
	assert.Zero(t, w.held.inUse()+w.heldBytes.inUse())
}

func TestAnotherReplicaIsTriedOnlyBeforeTheFirstByte(t *testing.T) {
	var calls atomic.Int32
	hangUp := func(after string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/health" {
				return
			}
			calls.Add(1)
			if after != "" {
				sayEvents(after)(w, r)
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		}
	}
	w := newWorld(t, patient)
	closed := httptest.NewServer(nil)
	closed.Close()
	w.route(closed.Listener.Addr().String(), w.listen(hangUp("")), w.listen(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) }), w.listen(say("ok")))
	for i := range 40 {
		_, text := w.ask(chat, fmt.Sprintf(`{"model": "m", "prompt": "%d"}`, i))
		assert.Equal(t, "ok", text)
	}
	assert.Positive(t, calls.Swap(0))

	w.route(w.listen(hangUp("")), w.listen(hangUp("")), w.listen(hangUp("")), w.listen(hangUp("")))
	response, _ := w.ask(chat, question)
	assert.Equal(t, 502, response.StatusCode)
	assert.Equal(t, "false", response.Header.Get("X-Should-Retry"))
	assert.EqualValues(t, maxTries, calls.Swap(0), "a request that kills its replica must not kill them all")

	w.route(w.listen(hangUp("data: half\n")), w.listen(hangUp("data: half\n")))
	response, err := w.send(t.Context(), chat, strings.NewReader(streamed))
	require.NoError(t, err)
	text, err := io.ReadAll(iotest.OneByteReader(response.Body))
	assert.Error(t, err, "a cut answer must not pass for a whole one")
	assert.Equal(t, "data: half\n", string(text))
	assert.EqualValues(t, 1, calls.Load())
	w.awaitMetric(`gateway_requests_total{key="app",model="m",status="502",team="main"} 2`)
	assert.Empty(t, w.busy)
}

func TestAModelsErrorGetsOpenAIsShapeIfItLacksIt(t *testing.T) {
	for sent, message := range map[string]string{
		`{"error":{"message":"too long","code":400}}`: "too long",
		`{"detail":"Not Found"}`:                      `The model's server answered 400 Bad Request: {"detail":"Not Found"}`,
	} {
		response, text := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(400); say(sent)(w, r) }).ask(chat, question)
		assert.Equal(t, 400, response.StatusCode)
		assert.Equal(t, message, gjson.Get(text, "error.message").Str)
	}
}

func TestAConversationStaysOnItsReplicaWithinABoundOnLoad(t *testing.T) {
	r, replicas := newRouter(0), []string{"a", "b", "c", "d"}
	choose := func(among []string, messages string) string {
		parsed, err := parse(chatPath, []byte(`{"model": "m", "messages": [{"role": "system", "content": "Be brief."}, `+messages+`]}`), "")
		require.NoError(t, err)
		return r.choose(among, nil, parsed.prefix)
	}
	used := map[string]bool{}
	for i := range 100 {
		first := fmt.Sprintf(`{"role": "user", "content": "question %d"}`, i)
		home := choose(replicas, first)
		used[home] = true
		assert.Equal(t, home, choose(replicas, first+`, {"role": "assistant", "content": "so"}, {"role": "user", "content": "why?"}`))
		if home != "d" {
			assert.Equal(t, home, choose(replicas[:3], first), "only the lost replica's conversations move")
		}
	}
	assert.Len(t, used, 4)

	for range 400 {
		r.busy[choose(replicas, `{"role": "user", "content": "the same"}`)]++
	}
	for _, requests := range r.busy {
		assert.LessOrEqual(t, requests, 125)
	}
}

func TestAKeysLimitCountsOtherReplicasToo(t *testing.T) {
	w := newWorld(t, patient, say("ok"))
	w.setCallers(func(c *contract.Callers) { c.RequestsPerMinute = map[string]int{"app": 3} })
	w.ChargeForPeer("app", 2)
	_, text := w.ask(chat, question)
	assert.Equal(t, "ok", text)
	response, _ := w.ask(chat, question)
	assert.Equal(t, 429, response.StatusCode)
	assert.NotEmpty(t, response.Header.Get("Retry-After"))
	assert.Equal(t, "3", response.Header.Get("x-ratelimit-limit-requests"))
	_, text = w.askAs("sk-a", chat, question)
	assert.Equal(t, "ok", text, "a team's key of the same name is another key")
	assert.Equal(t, map[string]int{"app": 1}, w.Charged())
}

func TestOnlyTheAddressThatTheLoadBalancerSawCounts(t *testing.T) {
	config := contract.Gateway{LoadBalancerCIDRs: []string{"127.0.0.0/8"}, AllowedCIDRs: []string{"203.0.113.0/24"}}
	w := newWorld(t, config, say("ok"))
	for hops, status := range map[string]int{
		"203.0.113.7,192.0.2.1": 200, "10.0.0.1, 203.0.113.7, 192.0.2.1": 200,
		"198.51.100.7,192.0.2.1": 403, "203.0.113.7,198.51.100.7,192.0.2.1": 403, "203.0.113.7": 403, "": 403,
	} {
		response, _ := w.ask(chat, question, "X-Forwarded-For", hops)
		assert.Equal(t, status, response.StatusCode, hops)
	}
	response, _ := w.ask("GET /health", "", "Authorization", "")
	assert.Equal(t, 200, response.StatusCode)

	config.LoadBalancerCIDRs = []string{"192.0.2.0/24"}
	response, _ = newWorld(t, config, say("ok")).ask(chat, question)
	assert.Equal(t, 200, response.StatusCode, "callers inside the cluster are not limited")
}

func TestAStoppingGatewayAnswersWhatItHolds(t *testing.T) {
	w := newWorld(t, patient)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	w.url = "http://" + listener.Addr().String()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Serve(ctx, listener, 0)) })
	running.Go(func() { _, text := w.ask(chat, question); assert.Equal(t, "ok", text) })
	w.awaitMetric("gateway_held_requests 1")
	stop()
	require.Eventually(t, w.draining.Load, time.Minute, time.Millisecond)
	reply := httptest.NewRecorder()
	w.ServeHTTP(reply, httptest.NewRequest("GET", "/health", nil))
	assert.Equal(t, "close", reply.Header().Get("Connection"))
	w.route(w.listen(say("ok")))
	running.Wait()
}
