//go:build e2e || bench

package tuningtest

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// operator is one process of the real binary.
type operator struct {
	*exec.Cmd
	probes, metrics string
	exited          chan struct{}
}

// startOperator stops the operator, if one runs, and starts one with the platform as it is now.
func (w *world) startOperator() {
	w.stopOperator(syscall.SIGTERM)
	document, err := json.Marshal(w.platform)
	require.NoError(w.t, err)
	dir := w.t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(w.t, err)

	o := &operator{probes: w.freeAddress(), metrics: w.freeAddress(), exited: make(chan struct{})}
	o.Cmd = exec.Command(operatorBinary, "--platform="+string(document), "--leader-election-namespace="+operatorNamespace,
		"--health-probe-bind-address="+o.probes, "--metrics-bind-address="+o.metrics)
	o.Env, o.Stderr = []string{"KUBECONFIG=" + w.operatorKubeconfig(dir)}, log
	require.NoError(w.t, o.Start())
	w.operator = o
	go func() {
		_ = o.Wait() // Tests kill it.
		close(o.exited)
	}()
	w.t.Cleanup(func() {
		w.stopOperator(syscall.SIGTERM)
		assert.NoError(w.t, log.Close())
		logged, err := os.ReadFile(log.Name())
		assert.NoError(w.t, err)
		if w.t.Failed() {
			w.t.Logf("the end of the operator's log:\n%s", logged[max(len(logged)-6000, 0):])
		}
		assert.NotRegexp(w.t, `(?i)panic|Server rejected event`, string(logged))
	})
}

func (w *world) stopOperator(signal syscall.Signal) {
	if w.operator != nil {
		_ = w.operator.Process.Signal(signal) // It may have exited already.
		<-w.operator.exited
	}
}

func (w *world) operatorKubeconfig(dir string) string {
	token, err := w.core.ServiceAccounts(operatorNamespace).CreateToken(w.t.Context(), operatorName, &authenticationv1.TokenRequest{}, create)
	require.NoError(w.t, err)
	config, err := clientcmd.LoadFromFile(w.plane.Kubeconfig)
	require.NoError(w.t, err)
	config.AuthInfos = map[string]*api.AuthInfo{config.Contexts[config.CurrentContext].AuthInfo: {Token: token.Status.Token}}
	path := filepath.Join(dir, "kubeconfig")
	require.NoError(w.t, clientcmd.WriteToFile(*config, path))
	return path
}

func (w *world) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w.t, err)
	require.NoError(w.t, listener.Close())
	return listener.Addr().String()
}

// page is "" unless the operator answers 200.
func page(address, path string) string {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}
