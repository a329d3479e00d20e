package kubelet

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-client/pkg/logs"
	"k8s.io/cri-streaming/pkg/streaming/portforward"

	"gke-gpu-platform/sandbox/relay"
)

const simulatedLog = "This container is simulated by the sandbox: nothing ran."

// serve answers what the API server asks of a kubelet for `kubectl logs` and `kubectl port-forward`.
func (k *kubelet) serve(ctx context.Context) (port int32, err error) {
	// The API server does not verify a kubelet's certificate, so the administrator's own will do.
	certificate, err := tls.X509KeyPair(k.Plane.Config.CertData, k.Plane.Config.KeyData)
	if err != nil {
		return 0, err
	}
	// Other users of the machine can reach the port, so a caller must show the certificate that the API server has.
	onlyTheAPIServer := func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, certificate.Certificate[0]) {
			return errors.New("only the API server may call the kubelet")
		}
		return nil
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert, VerifyConnection: onlyTheAPIServer,
	})
	if err != nil {
		return 0, err
	}
	routes := http.NewServeMux()
	handle := func(pattern string, handler func(http.ResponseWriter, *http.Request, *corev1.Pod) error) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			if pod, found := k.pods.Get(request.PathValue("namespace"), request.PathValue("pod")); !found {
				http.NotFound(w, request)
			} else if err := handler(w, request, pod); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	handle("/containerLogs/{namespace}/{pod}/{container}", k.serveLogs)
	handle("/portForward/{namespace}/{pod}", k.servePortForward)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the sandbox's stand-in for a kubelet serves only logs and port-forward", http.StatusBadRequest)
	})
	server := &http.Server{Handler: routes}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return int32(listener.Addr().(*net.TCPAddr).Port), nil
}

func (k *kubelet) serveLogs(w http.ResponseWriter, request *http.Request, pod *corev1.Pod) error {
	name, query := request.PathValue("container"), request.URL.Query()
	status := containerStatus(&pod.Status, name)
	start, endedBefore := status.RestartCount, status.LastTerminationState.Terminated != nil
	switch previous := query.Get("previous") == "true"; {
	case previous && !endedBefore:
		return fmt.Errorf("previous terminated container %q in pod %q not found", name, pod.Name)
	case status.State.Waiting != nil && !endedBefore:
		return fmt.Errorf("container %q in pod %q is waiting to start: %s", name, pod.Name, status.State.Waiting.Reason)
	case previous && status.State.Waiting == nil:
		start--
	}
	file := k.Plane.LogFile(pod, name, start)
	if _, err := os.Stat(file); err != nil {
		_, err := fmt.Fprintln(w, simulatedLog)
		return err
	}
	output := flushingWriter{w}
	_, _ = output.Write(nil) // A client that follows waits for the header.
	return logs.ReadLogs(request.Context(), file, name, logOptions(query), containerRun{kubelet: k, pod: pod, start: start}, output, output)
}

// logOptions reads a query that the API server has checked.
func logOptions(query url.Values) *logs.LogOptions {
	number := func(name string) *int64 {
		if value, err := strconv.ParseInt(query.Get(name), 10, 64); err == nil {
			return &value
		}
		return nil
	}
	options := &logs.LogOptions{
		Follow: query.Get("follow") == "true", Timestamp: query.Get("timestamps") == "true",
		TailLines: number("tailLines"), LimitBytes: number("limitBytes"),
	}
	options.Since, _ = time.Parse(time.RFC3339, query.Get("sinceTime"))
	if seconds := number("sinceSeconds"); seconds != nil {
		options.Since = time.Now().Add(-time.Duration(*seconds) * time.Second)
	}
	return options
}

// containerRun tells the log reader whether one run of a container is still going, so that `kubectl logs -f` ends with it.
type containerRun struct {
	cri.RuntimeService
	kubelet *kubelet
	pod     *corev1.Pod
	start   int32
}

func (o containerRun) ContainerStatus(_ context.Context, name string, _ bool) (*criv1.ContainerStatusResponse, error) {
	state := criv1.ContainerState_CONTAINER_EXITED
	if pod, found := o.kubelet.pods.Get(o.pod.Namespace, o.pod.Name); found && pod.UID == o.pod.UID {
		if status := containerStatus(&pod.Status, name); status.State.Running != nil && status.RestartCount == o.start {
			state = criv1.ContainerState_CONTAINER_RUNNING
		}
	}
	return &criv1.ContainerStatusResponse{Status: &criv1.ContainerStatus{State: state}}, nil
}

type flushingWriter struct{ http.ResponseWriter }

func (f flushingWriter) Write(data []byte) (int, error) {
	written, err := f.ResponseWriter.Write(data)
	return written, errors.Join(err, http.NewResponseController(f.ResponseWriter).Flush())
}

func (k *kubelet) servePortForward(w http.ResponseWriter, request *http.Request, pod *corev1.Pod) error {
	worker := k.workerOf(pod)
	if worker == nil {
		return errors.New("this pod is simulated by the sandbox, so nothing listens in it")
	}
	options, err := portforward.NewV4Options(request)
	if err != nil {
		return err
	}
	// The idle timeout and the stream creation timeout are a real kubelet's.
	portforward.ServePortForward(w, request, worker, pod.Name, string(pod.UID), options, 4*time.Hour, 30*time.Second, portforward.SupportedProtocols)
	return nil
}

// PortForward connects to the pod's own loopback address, as a container runtime does.
func (w *podWorker) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	place, running := w.runningAt()
	if !running {
		return errors.New("the pod is not running")
	}
	conn, err := place.Dial("127.0.0.1", port)
	if err != nil {
		return err
	}
	relay.Join(stream, conn)
	return nil
}
