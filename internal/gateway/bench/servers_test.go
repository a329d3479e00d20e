//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/gateway"
)

const (
	adapter, adapterID = "tickets", "adapter-1425d32d20ea44bb898632b526c9b54a1425d32d20ea44bb"

	key    = "sk-0123456789abcdef-0"
	answer = `{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"m","choices":[{"index":0,"finish_reason":"stop",` +
		`"message":{"role":"assistant","content":"Queue: billing. Priority: normal."}}],"usage":{"prompt_tokens":250,"completion_tokens":9,"total_tokens":259}}`
)

// The fake model and the gateway each get a process of their own, as the other proxies have, by running this binary again.
func TestMain(m *testing.M) {
	switch os.Args[1] {
	case "model":
		log.Fatal(http.ListenAndServe(os.Args[2], http.HandlerFunc(fakeModel)))
	case "gateway":
		log.Fatal(runGateway(os.Args[2], os.Args[3:]))
	}
	m.Run()
}

func fakeModel(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	name := `"m"`
	if bytes.Contains(body[:min(len(body), 80)], []byte(adapterID)) {
		name = `"` + adapterID + `"`
	}
	if !bytes.Contains(body, []byte(`"stream":true`)) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, strings.Replace(answer, `"m"`, name, 1))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for ; r.Context().Err() == nil; time.Sleep(200 * time.Millisecond) {
		_, _ = io.WriteString(w, `data: {"model":`+name+`,"choices":[{"index":0,"delta":{"content":"word"}}],"usage":{"prompt_tokens":250,"completion_tokens":9}}`+"\n\n")
		w.(http.Flusher).Flush()
	}
}

// runGateway has all of the gateway that a request meets, with 200 teams that each have a key and a limit,
// 500 adapters, and a log that goes to a pipe. Its routes are fixed, and not read from a cluster.
// With GATEWAY_PROFILE=FILE it writes a CPU profile of its first half minute.
func runGateway(address string, replicas []string) error {
	if file, err := os.Create(os.Getenv("GATEWAY_PROFILE")); err == nil && pprof.StartCPUProfile(file) == nil {
		time.AfterFunc(30*time.Second, pprof.StopCPUProfile)
	}
	g, err := gateway.New(contract.Gateway{HoldSeconds: 10}, prometheus.DefaultRegisterer, slog.NewJSONHandler(&gateway.LogWriter{To: os.Stdout}, nil))
	if err != nil {
		return err
	}
	callers := contract.Callers{MainNamespace: "llm", KeysRequired: true, Namespaces: map[string]contract.Caller{}}
	for i := range 200 {
		digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, strings.TrimSuffix(key, "0"), i)))
		callers.Namespaces[fmt.Sprint("team-", i)] = contract.Caller{KeyDigests: map[string]string{"app": digest}, TokensPerMinute: 1e9}
	}
	routes := gateway.Routes{{Model: "m"}: {Deployment: "llm", Model: "m", Replicas: replicas}}
	for i := range 500 {
		team, name := fmt.Sprint("team-", i%200), adapter+strings.Repeat("-old", i/200)
		route := gateway.Route{
			Deployment: "llm", Model: "m", IsAdapter: true, Owner: team, Run: "ft:" + team + ":" + name,
			Replicas: replicas, IDs: map[string]string{replicas[0]: adapterID},
		}
		for _, as := range []gateway.Name{{Team: team, Model: name}, {Model: team + "/" + name}, {Model: route.Run}} {
			routes[as] = route
		}
	}
	g.SetRoutes(routes)
	if err := errors.Join(g.SetCallers(callers, "secret"), g.SetTokenKeys([]byte(cmp.Or(os.Getenv("TOKEN_KEYS"), "{}")))); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return g.Serve(context.Background(), listener, 0)
}

type server struct {
	address string
	pid     int
	key     string // what its clients send
}

// newToken returns a token of the first team, as long as a pod's. A gateway that is started afterwards takes it.
func newToken(t *testing.T) string {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	signing := jose.JSONWebKey{Key: private, KeyID: "one"}
	keySet, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{signing.Public()}})
	require.NoError(t, err)
	t.Setenv("TOKEN_KEYS", string(keySet))
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: signing}, nil)
	require.NoError(t, err)
	token, err := jwt.Signed(signer).Claims(jwt.Claims{
		Subject: "system:serviceaccount:team-0:default", Audience: jwt.Audience{contract.GatewayAudience},
		IssuedAt: jwt.NewNumericDate(time.Now()), Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)), ID: strings.Repeat("x", 400),
	}).Serialize()
	require.NoError(t, err)
	return token
}

// start runs a program until the test ends, and waits until it listens at the address that command is given.
func start(t *testing.T, command func(address string) *exec.Cmd) server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	address := listener.Addr().String()
	cmd := command(address)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, 2*time.Minute, 50*time.Millisecond)
	return server{address, cmd.Process.Pid, key}
}

func startOwn(t *testing.T, role string, args ...string) server {
	return start(t, func(address string) *exec.Cmd {
		cmd := exec.Command(os.Args[0], append([]string{role, address}, args...)...)
		cmd.Stdout = io.Discard
		return cmd
	})
}

func peer(t *testing.T, program, config string, args ...string) *exec.Cmd {
	install := exec.Command("../../../sandbox/tools/bench-peers.sh")
	install.Stderr = os.Stderr
	bin, err := install.Output()
	require.NoError(t, err)
	cmd := exec.Command(filepath.Join(strings.TrimSpace(string(bin)), program), args...)
	cmd.Dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "config.yaml"), []byte(config), 0o600))
	return cmd
}

// nginx ignores its user line unless root starts it, and would then look for a group that Debian lacks.
func startNginx(t *testing.T, model server) server {
	return start(t, func(address string) *exec.Cmd {
		return peer(t, "nginx", fmt.Sprintf(`user root; daemon off; worker_processes auto; pid pid; events { worker_connections 4096; }
			http { access_log off; keepalive_requests 10000000;
			  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			  upstream model { server %s; keepalive 128; keepalive_requests 10000000; }
			  server { listen %s reuseport; location / { proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection ""; } } }`,
			model.address, address), "-p", ".", "-c", "config.yaml", "-e", "stderr")
	})
}

func startLiteLLM(t *testing.T, model server) server {
	return start(t, func(address string) *exec.Cmd {
		host, port, _ := net.SplitHostPort(address)
		cmd := peer(t, "litellm", fmt.Sprintf(`{general_settings: {master_key: %s},
  model_list: [{model_name: m, litellm_params: {model: openai/m, api_base: "http://%s/v1", api_key: none}}]}`, key, model.address),
			"--config", "config.yaml", "--host", host, "--port", port, "--num_workers", "2")
		// It would otherwise download a price list when it starts.
		cmd.Env = append(os.Environ(), "LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOG=ERROR", "NO_PROXY=127.0.0.1")
		return cmd
	})
}
