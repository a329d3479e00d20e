package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/podnet"
	"gke-gpu-platform/sandbox/process"
)

// ClusterDir is where the cluster with this id keeps its control plane and logs.
func (w Workspace) ClusterDir(id string) string {
	return w.Path("clusters", fmt.Sprintf("%s-%.3x", path.Base(id), sha256.Sum256([]byte(id))))
}

// FindCluster connects to the cluster whose property has this value. The plane is nil if there is no such cluster.
func (w Workspace) FindCluster(property, value string) (id string, plane *controlplane.Plane, err error) {
	clusters, err := w.Cloud().List(cloud.Cluster)
	for _, cluster := range clusters {
		if cluster.Props.Text(property) == value {
			plane = controlplane.At(w.ClusterDir(cluster.ID))
			return cluster.ID, plane, errors.Join(err, plane.Connect())
		}
	}
	return "", nil, err
}

// StartCluster starts a cluster's control plane, simulator and kubelet, unless they are running.
// The name of its stack decides whether a new cluster has real pods.
func (w Workspace) StartCluster(ctx context.Context, id, stack string) (*controlplane.Plane, error) {
	dir := w.ClusterDir(id)
	local, err := w.LocalPodsOf(id, stack)
	if err == nil && local.Real() && daemon(dir, "kubelet").PID() == 0 {
		err = w.CheckRealPods()
	}
	if err != nil {
		return nil, err
	}
	plane, err := controlplane.Start(ctx, dir, local)
	if err != nil {
		return nil, err
	}
	for _, name := range daemons {
		cmd, err := w.sandboxCommand(name, id, dir)
		if err != nil {
			return nil, err
		}
		if name == "kubelet" && local.Real() {
			cmd.SysProcAttr = podnet.UserNamespace()
		}
		if err := daemon(dir, name).Ensure(cmd, filepath.Join(dir, name+".log")); err != nil {
			return nil, err
		}
	}
	return plane, nil
}

// LocalPodsOf says which pods run in a cluster, or will once it is made.
func (w Workspace) LocalPodsOf(id, stack string) (controlplane.LocalPods, error) {
	if plane := controlplane.At(w.ClusterDir(id)); plane.Exists() {
		return plane.LocalPods()
	}
	return LocalPodsFor(stack)
}

// sandboxCommand prepares a run of the sandbox command itself, which it finds through one of the links to it.
func (w Workspace) sandboxCommand(args ...string) (*exec.Cmd, error) {
	path, err := os.Readlink(w.Path("bin", AuthPlugin))
	return w.Command(path, args...), err
}

// RemoveCluster ends a cluster's processes and deletes its files.
func (w Workspace) RemoveCluster(id string) error { return removeCluster(w.ClusterDir(id)) }

// RemoveClusters removes every cluster, even one whose creation was cut short.
func (w Workspace) RemoveClusters() error {
	entries, err := os.ReadDir(w.Path("clusters"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, removeCluster(w.Path("clusters", entry.Name())))
	}
	return err
}

func removeCluster(dir string) error {
	var err error
	for _, name := range daemons {
		err = errors.Join(err, daemon(dir, name).Kill())
	}
	if err := errors.Join(err, controlplane.At(dir).Stop()); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// Beside its control plane, each cluster has two background processes: the sandbox command, run with each of these arguments.
var daemons = []string{"simulator", "kubelet"}

func daemon(dir, name string) process.Daemon {
	return process.Daemon{PIDFile: filepath.Join(dir, name+".pid"), Marker: dir}
}

// Kubeconfig is the file that plain kubectl reads in the sandbox. It has a context for each cluster.
func (w Workspace) Kubeconfig() string { return w.Path("kubeconfig") }

// UseContext points plain kubectl at a running cluster, as `gcloud get-credentials` would.
func (w Workspace) UseContext(id, namespace string) error {
	own, err := clientcmd.LoadFromFile(controlplane.At(w.ClusterDir(id)).Kubeconfig)
	if err != nil {
		return err
	}
	name, admin := path.Base(id), own.Contexts[own.CurrentContext]
	return w.editKubeconfig(func(config *api.Config) {
		config.Clusters[name] = own.Clusters[admin.Cluster]
		config.AuthInfos[name] = own.AuthInfos[admin.AuthInfo]
		config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name, Namespace: namespace}
		config.CurrentContext = name
	})
}

// DropContext forgets a cluster. If kubectl pointed at it, it points at another.
func (w Workspace) DropContext(id string) error {
	name := path.Base(id)
	return w.editKubeconfig(func(config *api.Config) {
		delete(config.Clusters, name)
		delete(config.AuthInfos, name)
		delete(config.Contexts, name)
		if config.CurrentContext == name {
			config.CurrentContext = ""
			for other := range config.Contexts {
				config.CurrentContext = other
			}
		}
	})
}

func (w Workspace) editKubeconfig(edit func(*api.Config)) error {
	unlock, err := process.Lock(w.Path("kubeconfig-turn"))
	if err != nil {
		return err
	}
	defer unlock()
	config, err := clientcmd.LoadFromFile(w.Kubeconfig())
	if errors.Is(err, fs.ErrNotExist) {
		config, err = api.NewConfig(), nil
	}
	if err != nil {
		return err
	}
	edit(config)
	return clientcmd.WriteToFile(*config, w.Kubeconfig())
}
