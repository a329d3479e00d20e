package pod

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/gateway"
	"gke-gpu-platform/internal/kube"
)

func TestWhichRunAnswersWhom(t *testing.T) {
	var runs []kube.Adapter
	for _, run := range []string{
		"a one tickets", "a next", "b two tickets c", "b three open *", "c four base", "c five mine main", "main six common",
		"b seven common", "main eight a/clash", "a nine clash *",
	} {
		words := append(strings.Fields(run), "")
		runs = append(runs, kube.Adapter{ID: strings.ReplaceAll(run, " ", "-"), Deployment: "llm", Namespace: words[0], Run: words[1], Name: words[2]})
		runs[len(runs)-1].ShareWith = strings.Fields(strings.Join(words[3:], " "))
	}
	vllm := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer vllm.Close()
	routes := routesOf(llm(1), runs)
	for name, route := range routes {
		route.Replicas = []string{vllm.Listener.Addr().String()}
		routes[name] = route
	}
	g, err := gateway.New(contract.Gateway{}, prometheus.NewRegistry(), slog.DiscardHandler)
	require.NoError(t, err)
	g.SetRoutes(routes)
	callers, everyone := contract.Callers{MainNamespace: "main", Namespaces: map[string]contract.Caller{}}, []string{"a", "b", "c", "main", "nobody"}
	for _, team := range everyone[:4] {
		callers.Namespaces[team] = contract.Caller{KeyDigests: map[string]string{"k": fmt.Sprintf("%x", sha256.Sum256([]byte(team)))}}
	}
	require.NoError(t, g.SetCallers(callers, "secret"))
	send := func(caller, method, path, model string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(method, path, strings.NewReader(`{"model": "`+model+`"}`)), httptest.NewRecorder()
		request.Header.Set("X-Api-Key", caller)
		g.ServeHTTP(reply, request)
		return reply
	}

	// Each row has the run that answers a, b, c, the main namespace and nobody. A dash is 404, and "model" the model itself.
	for name, row := range map[string]string{
		"tickets": "one two - - -", "a/tickets": "one - - - -", "b/tickets": "- two two - -", "ft:a:one": "one - - - -",
		"ft:a:next": "next - - - -", "ft:b:two": "- two two - -", "a/": "- - - - -", "a-one-tickets": "- - - - -",
		"open": "- three - - -", "b/open": "three three three three three", "ft:b:three": "three three three three three",
		"base": "model model four model model", "c/mine": "- - five five -", "mine": "- - five - -",
		"common": "six seven six six six", "ft:main:six": "six six six six six", "a/clash": "eight eight eight eight eight",
	} {
		for i, want := range strings.Fields(row) {
			caller := everyone[i]
			listed := gjson.Get(send(caller, "GET", "/v1/models", "").Body.String(), `data.#(id=="`+name+`")`).Exists()
			isOwnLongForm := strings.HasPrefix(name, caller+"/") && name != "a/clash"
			assert.Equal(t, want != "-" && !isOwnLongForm, listed, "%s lists %s", caller, name)
			assert.Equal(t, want != "-", send(caller, "GET", "/v1/models/"+name, "").Code == 200, "%s gets %s", caller, name)
			for _, path := range []string{"/v1/chat/completions", "/v1/messages", "/tokenize", "/rerank"} {
				reply := send(caller, "POST", path, name)
				got := reply.Header().Get("X-Served-By")
				if got = got[strings.LastIndex(got, ":")+1:]; reply.Code == 404 {
					got = "-"
					unknown := send(caller, "POST", path, "unknown").Body.String()
					assert.Equal(t, strings.Replace(unknown, "unknown", name, 1), reply.Body.String())
				} else if got == "" && reply.Code == 200 {
					got = "model"
				}
				assert.Equal(t, want, got, "%s calls %s", caller, name)
			}
		}
	}
}
