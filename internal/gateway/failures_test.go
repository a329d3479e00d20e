package gateway

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The words and statuses are those that real vLLM was seen to give.
func TestARequestIsHeldWhileAReplicaCannotTakeIt(t *testing.T) {
	const dead = `{"error": {"message": "EngineCore encountered an issue. See stack trace (above) for the root cause."}}`
	for name, c := range map[string]struct {
		status, health int
		text           string
	}{
		"after SIGTERM":          {500, 200, `{"error":{"message":"cannot schedule new futures after shutdown"}}`},
		"with a dead engine":     {500, 503, dead},
		"with one that dies now": {200, 503, "data: " + dead + "\n\n"},
		"without the adapter":    {404, 200, `{"error":{"message":"The model ` + "`" + theID + "`" + ` does not exist."}}`},
	} {
		var visits atomic.Int32
		w := newWorld(t, patient)
		failing := w.listen(func(w http.ResponseWriter, r *http.Request) {
			if visits.Add(1); r.URL.Path == "/health" {
				w.WriteHeader(c.health)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			w.WriteHeader(c.status)
			say(c.text)(w, r)
		})
		w.route(failing)
		answer := make(chan string, 1)
		go func() { _, text := w.ask(chat, `{"model": "org/tuned"}`); answer <- text }()
		// Each change of the routes brings another try.
		require.Eventually(t, func() bool { w.route(failing); return visits.Load() > 2*maxTries }, time.Minute, time.Millisecond, name)
		w.route(w.listen(say("ok")))
		assert.Equal(t, "ok", <-answer, name)
	}
}

func TestARequestsOwnErrorGoesToItsClientWithThePublicName(t *testing.T) {
	var calls atomic.Int32
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		w.WriteHeader(500)
		say(`{"error":{"message":"`+theID+` failed"}}`)(w, r)
	})
	response, text := w.ask(chat, `{"model": "org/tuned"}`)
	assert.Equal(t, `500 {"error":{"message":"org/tuned failed"}} 1`, fmt.Sprint(response.StatusCode, " ", text, " ", calls.Load()))
	assert.Empty(t, w.busy)
}

func TestEachRouteReachesTheModelWhereItsOwnKeyIsChecked(t *testing.T) {
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) { say(r.URL.String())(w, r) })
	for sent, reached := range map[string]string{
		"/rerank": "/v1/rerank", "/v2/rerank": "/v2/rerank", "/score": "/v1/score", "/tokenize": "/tokenize",
		"/v1/messages/count_tokens?beta=true": "/v1/messages/count_tokens",
	} {
		_, text := w.ask("POST "+sent, question)
		assert.Equal(t, reached, text)
	}
}

func TestBodiesThatAreOnlyDeclaredCostNobody(t *testing.T) {
	w := newWorld(t, patient, say("ok"))
	const connections = 20
	for range connections {
		connection, err := net.Dial("tcp", strings.TrimPrefix(w.url, "http://"))
		require.NoError(t, err)
		defer func() { _ = connection.Close() }()
		_, err = io.WriteString(connection, fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\n%s: %s\r\nContent-Length: %d\r\n\r\n{", chatPath, keyHeader, theKey, maxBodyBytes))
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return w.bodies.inUse() == connections }, time.Minute, time.Millisecond)
	_, text := w.ask(chat, question)
	assert.Equal(t, "ok", text)
}

func TestNoCallerAndNoModelTakesAllOfALimit(t *testing.T) {
	b := newBudget(maxHeld)
	fill := func(who owner) (taken int) {
		for b.take(who, 1) {
			taken++
		}
		return taken
	}
	assert.Equal(t, 2000, fill(owner{"greedy", "a"}))
	assert.Zero(t, fill(owner{"greedy", "b"}))
	assert.Equal(t, 1000, fill(owner{"second", "a"}))
	assert.Zero(t, fill(owner{"third", "a"}))
	assert.Equal(t, 500, fill(owner{"third", "b"}))
}
