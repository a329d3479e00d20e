package kubelet

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Plain starts ordinary processes, which needs no special support from the machine. They get no mounts and no network
// of their own, so it suits only a program like the operator: one that takes its addresses as flags,
// and its ServiceAccount from a kubeconfig. The operator then has no token for the models' launchers, and so never
// dials the address of a simulated pod, which would be outside the sandbox.
type Plain struct {
	// APIServer is the URL at which processes reach the cluster.
	APIServer string
}

// Place gives the pod one of the sixteen million loopback addresses, so that its ports clash with no other pod's.
func (p Plain) Place(pod *corev1.Pod, dir string) (Place, error) {
	sum := sha256.Sum256([]byte(pod.UID))
	return plainPlace{p, net.IPv4(127, 1+sum[0]%254, sum[1], 1+sum[2]%254).String(), dir}, nil
}

type plainPlace struct {
	Plain
	ip, dir string
}

var onAllAddresses = regexp.MustCompile(`^(--[\w-]+=)(:\d+)$`)

func (p plainPlace) Run(process Process, started func(pid int)) (int32, error) {
	if process.withoutIsolation != nil {
		if err := process.withoutIsolation(&process, p.ip, p.dir); err != nil {
			return 0, err
		}
	}
	cmd := exec.Command(process.Command[0])
	for _, arg := range process.Command[1:] {
		cmd.Args = append(cmd.Args, onAllAddresses.ReplaceAllString(arg, "${1}"+p.ip+"${2}"))
	}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, process.Env, process.Output, process.Output
	for _, mount := range process.Mounts {
		if mount.Target == "/var/run/secrets/kubernetes.io/serviceaccount" {
			file := filepath.Join(p.dir, "kubeconfig")
			if err := clientcmd.WriteToFile(p.kubeconfig(mount.Source), file); err != nil {
				return 0, err
			}
			cmd.Env = append(cmd.Env, "KUBECONFIG="+file)
		}
	}
	// The process is killed when the thread that started it ends, and so when the kubelet does.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	started(cmd.Process.Pid)
	return exitCode(cmd)
}

func (p plainPlace) kubeconfig(accountDir string) api.Config {
	const name = "pod"
	return api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: p.APIServer, CertificateAuthority: filepath.Join(accountDir, "ca.crt")}},
		AuthInfos:      map[string]*api.AuthInfo{name: {TokenFile: filepath.Join(accountDir, "token")}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

func (p plainPlace) IP() string { return p.ip }

func (p plainPlace) Dial(_ string, port int32) (net.Conn, error) {
	return net.Dial("tcp", fmt.Sprint(p.ip, ":", port))
}

func (plainPlace) Unplug() error { return nil }

func (plainPlace) Close() error { return nil }
