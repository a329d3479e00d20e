package gateway

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"gke-gpu-platform/internal/contract"
)

// cluster signs tokens as an API server does.
type cluster struct {
	t   *testing.T
	key jose.JSONWebKey
}

func newCluster(t *testing.T) cluster {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	return cluster{t, jose.JSONWebKey{Key: key, KeyID: "one", Algorithm: "RS256", Use: "sig"}}
}

func (w *world) trustNewCluster() cluster {
	c := newCluster(w.t)
	keySet, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{c.key.Public()}})
	require.NoError(w.t, err)
	require.NoError(w.t, w.SetTokenKeys(keySet))
	return c
}

func (c cluster) token(namespace string, changes ...func(*jwt.Claims)) string {
	now := jwt.NewNumericDate(time.Now())
	claims := jwt.Claims{
		Subject: accountPrefix + namespace + ":default", Audience: jwt.Audience{"gateway"},
		IssuedAt: now, NotBefore: now, Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}
	for _, change := range changes {
		change(&claims)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: c.key}, nil)
	require.NoError(c.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	require.NoError(c.t, err)
	return token
}

func (w *world) askAs(credential, route, body string) (*http.Response, string) {
	return w.ask(route, body, "Authorization", "Bearer "+credential)
}

func withoutKeys(callers *contract.Callers) {
	callers.KeysRequired = false
	for name := range callers.Namespaces {
		callers.Namespaces[name] = contract.Caller{}
	}
}

func TestOnlyAGoodTokenOfTheStacksPassesAndNoneReachesAModel(t *testing.T) {
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		say("got:"+r.Header.Get("Authorization")+r.Header.Get(keyHeader))(w, r)
	})
	response, _ := w.askAs(newCluster(t).token("a"), chat, question)
	assert.Equal(t, 503, response.StatusCode, "the cluster's keys have not been read yet")

	ours, ago := w.trustNewCluster(), func(d time.Duration) *jwt.NumericDate { return jwt.NewNumericDate(time.Now().Add(-d)) }
	answers := map[string]string{
		ours.token("a"): "got:", ours.token("main"): "got:",
		ours.token("kube-system"): "not one of this stack's",
		newCluster(t).token("a"):  "not signed by this cluster",
		ours.token("a", func(c *jwt.Claims) { c.Audience = jwt.Audience{"https://kubernetes.default.svc"} }): "another audience",
		ours.token("a", func(c *jwt.Claims) { c.Expiry = ago(time.Second) }):                                 "expired",
		ours.token("a", func(c *jwt.Claims) { c.Expiry = nil }):                                              "expired",
		ours.token("a", func(c *jwt.Claims) { c.IssuedAt = ago(49 * time.Hour) }):                            "expired",
		ours.token("a", func(c *jwt.Claims) { c.NotBefore = ago(-time.Hour) }):                               "not valid yet",
	}
	for _, keys := range []func(*contract.Callers){func(*contract.Callers) {}, withoutKeys} {
		w.setCallers(keys)
		for token, want := range answers {
			for _, headers := range [][]string{{"Authorization", "bearer " + token}, {"Authorization", "", keyHeader, token}} {
				response, text := w.ask(chat, question, headers...)
				if want == "got:" {
					assert.Equal(t, want, text)
				} else {
					assert.Equal(t, 401, response.StatusCode, want)
					assert.Contains(t, text, want)
				}
			}
		}
	}
	_, text := w.ask(chat, question, "Authorization", "Bearer the-models-own", keyHeader, ours.token("a"))
	assert.Equal(t, "got:Bearer the-models-own", text)

	short := ours.token("a", func(c *jwt.Claims) { c.Expiry = ago(-time.Minute) })
	for after, works := range []bool{true, true, false} {
		_, err := w.accounts.Load().verify(short, digest{1}, time.Now().Add(time.Duration(after)*40*time.Second))
		assert.Equal(t, works, err == nil, "a token that has been checked once still expires")
	}
	w.setCallers(func(c *contract.Callers) { delete(c.Namespaces, "a") })
	for _, ofRetiredTeam := range []string{ours.token("a"), "sk-a"} {
		response, _ = w.askAs(ofRetiredTeam, chat, question)
		assert.Equal(t, 401, response.StatusCode)
	}
}

func TestAPublicGatewayNeverAnswersNobody(t *testing.T) {
	w := newWorld(t, contract.Gateway{LoadBalancerCIDRs: []string{"127.0.0.0/8"}}, say("ok"))
	w.setCallers(withoutKeys)
	response, _ := w.ask(chat, question)
	assert.Equal(t, 401, response.StatusCode)
}

func TestAHeldRequestIsRefusedOnceTheAdapterIsNoLongerShared(t *testing.T) {
	w := newWorld(t, patient)
	route := Route{Deployment: "llm", Model: "m", IsAdapter: true, Owner: "a", SharedWith: []string{"b"}}
	w.SetRoutes(Routes{{Model: "a/x"}: route})
	var asking sync.WaitGroup
	asking.Go(func() {
		response, _ := w.askAs("sk-b", chat, `{"model": "a/x"}`)
		assert.Equal(t, 404, response.StatusCode)
	})
	w.awaitMetric("gateway_held_requests 1")
	route.SharedWith, route.Replicas = nil, []string{w.listen(say("private"))}
	w.SetRoutes(Routes{{Model: "a/x"}: route})
	asking.Wait()
}

func TestEachTeamHasItsOwnPartOfThePrefixCache(t *testing.T) {
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.True(t, json.Valid(body), string(body))
		assert.LessOrEqual(t, strings.Count(string(body), "salt"), 1, "some servers refuse a member that comes twice")
		_, _ = io.WriteString(w, gjson.GetBytes(body, "cache_salt").Str)
	})
	saltOf := func(credential, body string) string { _, salt := w.askAs(credential, chat, body); return salt }
	ofA := saltOf("sk-a", question)
	assert.Equal(t, ofA, saltOf(w.trustNewCluster().token("a"), `{"cache_salt": null, "model": "m"}`))
	salts := map[string]bool{ofA: true, saltOf("sk-b", question): true, saltOf(theKey, question): true}
	salts[saltOf("sk-b", `{"model": "m", "cache_salt": "x" , "cache\u005fsalt": "`+ofA+`"}`)] = true
	salts[saltOf("sk-a", `{"cache_salt": "`+ofA+`", "model": "m"}`)] = true
	assert.Len(t, salts, 5)
	assert.NotContains(t, salts, "")
}

func TestATeamsTokensAreLimited(t *testing.T) {
	proceed := make(chan struct{})
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		<-proceed
		say(`{"usage":{"prompt_tokens":20,"completion_tokens":10}}`)(w, r)
	})
	limited := func(c *contract.Callers) {
		c.Namespaces["a"] = contract.Caller{KeyDigests: digestOf("sk-a"), TokensPerMinute: 120}
	}
	w.setCallers(limited)
	token := w.trustNewCluster().token("a")

	var asking sync.WaitGroup
	asking.Go(func() {
		response, _ := w.askAs("sk-a", chat, question)
		assert.Equal(t, 200, response.StatusCode)
	})
	require.Eventually(t, func() bool { return w.TakeLoad()["llm"] == 1 }, time.Minute, time.Millisecond)
	response, _ := w.askAs(token, chat, question)
	assert.Equal(t, 429, response.StatusCode, "a request that is under way counts already")
	close(proceed)
	asking.Wait()
	require.Eventually(t, func() bool { return w.Charged()["tokens:a"] == 30 }, time.Minute, time.Millisecond)

	response, _ = w.askAs(token, chat, `{"model": "m", "max_tokens": 3}`)
	assert.Equal(t, "120", response.Header.Get("x-ratelimit-limit-tokens"))
	assert.InDelta(t, 95, gjson.Parse(response.Header.Get("x-ratelimit-remaining-tokens")).Num, 15)
	reset, err := time.ParseDuration(response.Header.Get("x-ratelimit-reset-tokens"))
	require.NoError(t, err)
	assert.InDelta(t, 13, reset.Seconds(), 8)

	w.ChargeForPeer("tokens:a", 300)
	w.setCallers(limited)
	response, text := w.askAs("sk-a", chat, question)
	assert.Contains(t, text, "The team a may use 120 tokens a minute.")
	assert.InDelta(t, 110, gjson.Parse(response.Header.Get("Retry-After")).Num, 20, "a change of keys forgives no debt")
	response, _ = w.askAs("sk-b", chat, question)
	assert.Equal(t, 200, response.StatusCode)
}

func TestTheLogSaysWhoDidWhatAndHoldsNothingThatTheCallerWrote(t *testing.T) {
	w := newWorld(t, patient)
	replica := w.listen(say(`{"usage":{"prompt_tokens":20,"completion_tokens":10}}`))
	w.SetRoutes(Routes{{"a", "x"}: {Deployment: "llm", Model: "m", Run: "ft:a:one", Owner: "a", Replicas: []string{replica}}})
	w.askAs("sk-a", chat, `{"model": "x", "prompt": "marker"}`)
	w.awaitMetric(`gateway_tokens_total{key="app",kind="completion",model="x",team="a"} 10`)
	w.askAs("marker", chat, question)
	w.askAs(w.trustNewCluster().token("b"), chat, `{"model": "marker"}`)
	w.ask("GET /marker?key=marker", "")
	w.ask("GET /v1/models/marker", "")
	var lines []string
	for range 5 {
		line := <-w.logged
		assert.NotContains(t, line, "marker")
		lines = append(lines, gjson.Get(line, "[team,key,model,served_by,status,prompt_tokens,completion_tokens]").Raw)
	}
	assert.ElementsMatch(t, []string{
		`["a","app","x","ft:a:one",200,20,10]`, `["","","","",401,0,0]`, `["b","token:default","","",404,0,0]`,
		`["main","app","","",404,0,0]`, `["main","app","","",404,0,0]`,
	}, lines)
}

func TestAModelIsDownOnlyWhileItIsWanted(t *testing.T) {
	w := newWorld(t, patient)
	for route, down := range map[*Route]int{
		{}: 0, {IsAwake: true}: 1, {IsAwake: true, Closed: true}: 0, {IsAwake: true, Replicas: []string{"a"}}: 0,
	} {
		route.Deployment, route.Model = "llm", "m"
		w.SetRoutes(Routes{{Model: "m"}: *route, {Model: "alias"}: *route})
		w.awaitMetric(fmt.Sprint(`gateway_model_down{deployment="llm",model="m"} `, down))
	}
}
