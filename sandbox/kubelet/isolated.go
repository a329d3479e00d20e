package kubelet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/podnet"
)

// Isolated starts processes with bubblewrap. Each has its volumes at the paths in its spec, its pod's network
// and host name, and the process id 1. It also sees this machine's files, so this is no security boundary.
type Isolated struct {
	Bubblewrap string
	Network    *podnet.Network
	// Env is added to every container's environment.
	Env []string
}

// Place joins the pod to the network, and writes its hosts file and DNS settings.
func (i Isolated) Place(pod *corev1.Pod, dir string) (Place, error) {
	network, ip, err := i.Network.AddPod()
	if err != nil {
		return nil, err
	}
	const longestHostname = 63
	p := &isolatedPlace{Isolated: i, Namespace: network, ip: ip, hostname: cmp.Or(pod.Spec.Hostname, pod.Name)}
	p.hostname = strings.TrimRight(p.hostname[:min(len(p.hostname), longestHostname)], "-.")
	names := p.hostname
	if pod.Spec.Subdomain != "" {
		names = fmt.Sprintf("%s.%s.%s.svc.cluster.local %[1]s", p.hostname, pod.Spec.Subdomain, pod.Namespace)
	}
	for name, text := range map[string]string{
		"hosts":         fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", ip, names),
		"resolv.conf":   podnet.ResolvConf(pod.Namespace),
		"nsswitch.conf": "hosts: files dns\n",
	} {
		file := filepath.Join(dir, name)
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			return nil, errors.Join(err, network.Close())
		}
		p.mounts = append(p.mounts, Mount{Source: file, Target: "/etc/" + name, ReadOnly: true})
	}
	return p, nil
}

type isolatedPlace struct {
	Isolated
	podnet.Namespace
	ip, hostname string
	mounts       []Mount
}

func (p *isolatedPlace) IP() string { return p.ip }

func (p *isolatedPlace) Dial(ip string, port int32) (net.Conn, error) {
	return p.Namespace.Dial(fmt.Sprint(ip, ":", port))
}

func (p *isolatedPlace) Run(process Process, started func(pid int)) (code int32, err error) {
	process.Mounts = slices.Concat(p.mounts, process.Mounts)
	fileSystem, err := fileSystemArgs(process)
	if err != nil {
		return 0, err
	}
	report, reportEnd, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = report.Close(), reportEnd.Close() }()
	cmd := exec.Command(p.Bubblewrap, slices.Concat([]string{
		"--unshare-user", "--uid", fmt.Sprint(process.User), "--gid", fmt.Sprint(process.Group), "--cap-drop", "ALL",
		"--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", p.hostname,
		"--die-with-parent", "--info-fd", "3", "--chdir", cmp.Or(process.WorkingDir, "/"),
	}, fileSystem, []string{"--"}, process.Command)...)
	// Variables are passed in the environment and not as bubblewrap's flags, which other users of this machine could read.
	cmd.Env = slices.Concat(p.Env, []string{
		"HOME=" + home, "HOSTNAME=" + p.hostname, "KUBERNETES_SERVICE_HOST=kubernetes.default.svc", "KUBERNETES_SERVICE_PORT=443",
	}, process.Env)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = process.Output, process.Output, []*os.File{reportEnd}
	// Starting and waiting share one thread, since --die-with-parent kills the process when the thread that started it ends.
	err = p.Do(func() (err error) {
		if err := errors.Join(cmd.Start(), reportEnd.Close()); err != nil {
			return err
		}
		var info struct {
			PID int `json:"child-pid"`
		}
		// Without a report bubblewrap has failed, and its output says why.
		if json.NewDecoder(report).Decode(&info) == nil {
			started(info.PID)
		}
		code, err = exitCode(cmd)
		return err
	})
	return code, err
}
