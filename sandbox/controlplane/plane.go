// Package controlplane runs a real Kubernetes control plane on loopback through kwokctl, with
// KWOK in place of the nodes. Pods are admitted and scheduled for real. KWOK then pretends that they
// run, except for the LocalPods, which it leaves to the package kubelet.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/toolchain"
)

const apiServer = "kube-apiserver"

var components = []string{"kwok-controller", "kube-scheduler", "kube-controller-manager", apiServer, "etcd"}

// Plane is a control plane, with all its files in one folder. It has no nodes until they are created.
type Plane struct {
	// Kubeconfig is the path of an administrator's kubeconfig, which holds a client key.
	Kubeconfig string
	// Config and Client are that administrator's, with no rate limit. At leaves them nil.
	Config *rest.Config
	Client kubernetes.Interface

	dir string
}

// At refers to the control plane in dir, an absolute path, whether or not it is running.
func At(dir string) *Plane {
	return &Plane{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
}

// Start creates a control plane in dir, an absolute path, or brings back the one that is there,
// and returns when it admits pods. It runs until Stop, even after the caller has exited.
// An existing control plane ignores local, and keeps the LocalPods that it was created with.
func Start(ctx context.Context, dir string, local LocalPods) (*Plane, error) {
	if err := toolchain.Install(ctx, toolchain.KWOK, toolchain.Kubernetes); err != nil {
		return nil, err
	}
	p := At(dir)
	start := func(ctx context.Context) error { return p.create(ctx, local) }
	if p.Exists() {
		start = p.resume
	}
	if err := start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a control plane (logs are in %s): %w", p.kwokPath("logs"), err), p.Stop())
	}
	return p, nil
}

// Exists reports whether the control plane has been created, whether or not it is running.
func (p *Plane) Exists() bool {
	_, err := os.Stat(p.Kubeconfig)
	return err == nil
}

// Connect fills in Config and Client.
func (p *Plane) Connect() (err error) {
	if p.Config, err = clientcmd.BuildConfigFromFlags("", p.Kubeconfig); err != nil {
		return err
	}
	p.Config.QPS = -1
	p.Client, err = kubernetes.NewForConfig(p.Config)
	return err
}

// Stop ends the processes. The files stay, so Start can bring the same cluster back.
func (p *Plane) Stop() error {
	var errs []error
	for _, name := range components {
		errs = append(errs, p.component(name).Kill())
	}
	return errors.Join(errs...)
}

// HaltAPIServer kills the API server and leaves the rest running.
func (p *Plane) HaltAPIServer() error { return p.component(apiServer).Kill() }

// RestartAPIServer brings the API server back at the same address, and waits until it is ready.
func (p *Plane) RestartAPIServer(ctx context.Context) error { return p.resume(ctx) }

// PIDs returns the ids of the processes that are running.
func (p *Plane) PIDs() []int {
	var pids []int
	for _, name := range components {
		if pid := p.component(name).PID(); pid != 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (p *Plane) resume(ctx context.Context) error {
	if err := errors.Join(p.Connect(), p.startMissing(ctx)); err != nil {
		return err
	}
	return p.awaitReady(ctx)
}

func (p *Plane) startMissing(ctx context.Context) error {
	if len(p.PIDs()) == len(components) {
		return nil
	}
	for _, name := range components {
		// kwokctl trusts a pid file, so a stale one would keep its component from starting.
		if daemon := p.component(name); daemon.PID() == 0 {
			if err := daemon.Kill(); err != nil {
				return err
			}
		}
	}
	if err := p.removeStaleSockets(); err != nil {
		return err
	}
	return p.kwokctl(ctx, "start", "cluster")
}

// awaitReady waits for the default ServiceAccount too: it shows that the controllers are at work.
func (p *Plane) awaitReady(ctx context.Context) error {
	return retry(ctx, func(ctx context.Context) error {
		ready := p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		// On a busy machine the controller manager gives up on a slow API server, and exits.
		if err := errors.Join(ready, p.startMissing(ctx)); err != nil {
			return err
		}
		_, err := p.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// retry returns the attempt's last error if it does not succeed in time.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = attempt(ctx)
		return last == nil, nil
	})
	return errors.Join(err, last)
}

// kwokctl passes on no variables, since KWOK_*, ETCD_*, a proxy or ~/.kube would change what starts.
func (p *Plane) kwokctl(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, toolchain.KWOK.Path("kwokctl"), args...)
	// HOME says where kwokctl keeps its files. KWOK_WORKDIR would too, but kwokctl cuts that at a space.
	cmd.Env = []string{"HOME=" + p.dir, "PATH=" + toolchain.Kubernetes.Path("")}
	_, err := process.Output(cmd)
	return err
}

func (p *Plane) kwokPath(parts ...string) string {
	return filepath.Join(p.dir, ".kwok", "clusters", "kwok", filepath.Join(parts...))
}

func (p *Plane) component(name string) process.Daemon {
	return process.Daemon{PIDFile: p.kwokPath("pids", name+".pid"), Marker: p.kwokPath("bin", name)}
}
