//go:build bench

package bench

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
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

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/operator/gateway"
	"gke-gpu-platform/operator/platform"
)

const (
	adapter, adapterID = "tickets", "1425d32d-20ea-44bb-8986-32b526c9b54a"

	key    = "sk-0123456789abcdef"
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
	if bytes.Contains(body[:min(len(body), 60)], []byte(adapterID)) {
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

// runGateway has all of the gateway that a request meets, with a key and a limit on it. Its routes are fixed, and not read from a cluster.
// With GATEWAY_PROFILE=FILE it writes a CPU profile of its first half minute.
func runGateway(address string, replicas []string) error {
	if file, err := os.Create(os.Getenv("GATEWAY_PROFILE")); err == nil && pprof.StartCPUProfile(file) == nil {
		time.AfterFunc(30*time.Second, pprof.StopCPUProfile)
	}
	config := platform.Gateway{HoldSeconds: 10, RequestsPerMinute: map[string]int{"app": 10_000_000}}
	g, err := gateway.New(config, map[string]string{"app": fmt.Sprintf("%x", sha256.Sum256([]byte(key)))}, prometheus.DefaultRegisterer)
	if err != nil {
		return err
	}
	g.SetRoutes(map[string]gateway.Route{
		"m":     {Deployment: "llm", Model: "m", Replicas: replicas},
		adapter: {Deployment: "llm", Model: "m", Replicas: replicas, IsAdapter: true, IDs: map[string]string{replicas[0]: adapterID}},
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return g.Serve(context.Background(), listener, 0)
}

type server struct {
	address string
	pid     int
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
	return server{address, cmd.Process.Pid}
}

func startOwn(t *testing.T, role string, args ...string) server {
	return start(t, func(address string) *exec.Cmd {
		return exec.Command(os.Args[0], append([]string{role, address}, args...)...)
	})
}

func peer(t *testing.T, program, config string, args ...string) *exec.Cmd {
	install := exec.Command("../../sandbox/tools/bench-peers.sh")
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
