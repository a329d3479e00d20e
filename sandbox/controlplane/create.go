package controlplane

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/toolchain"
)

//go:embed kwok.yaml
var stages string

// ServiceRange holds the addresses of Services. It is reserved for benchmarks, so no real host is in it.
const ServiceRange = "198.19.0.0/16"

var portOptions = []string{
	"kubeApiserverPort", "etcdPort", "etcdPeerPort", "kubeControllerManagerPort", "kubeSchedulerPort", "kwokControllerPort",
}

var ports = len(portOptions)

// etcd has no password, so it listens on no port that another user of the machine could reach.
var overriddenArgs = map[string]map[string]string{
	apiServer: {"etcd-servers": etcdSocket},
	"etcd": {
		"listen-client-urls": etcdSocket, "advertise-client-urls": etcdSocket,
		"listen-peer-urls": etcdPeerSocket, "initial-advertise-peer-urls": etcdPeerSocket, "initial-cluster": "node0=" + etcdPeerSocket,
	},
}

var extraArgs = map[string]map[string]string{
	apiServer: {
		"enable-admission-plugins": "ExtendedResourceToleration", // as on GKE
		// With etcd 3.4, streamed lists lag by up to a minute.
		"feature-gates":  "WatchList=false,MutatingAdmissionPolicy=true",
		"runtime-config": "admissionregistration.k8s.io/v1beta1=true",
		// These three keep the API server from using any address but loopback, for itself or for a node.
		"advertise-address":               "127.0.0.1",
		"endpoint-reconciler-type":        "none",
		"kubelet-preferred-address-types": "InternalIP",
		"service-cluster-ip-range":        ServiceRange,
	},
	"kwok-controller": {
		"cidr":                             "198.18.0.1/16",
		"manage-all-nodes":                 "false",
		"manage-nodes-with-label-selector": Manual + "!=true",
		// A restarted KWOK leaves a node's pods alone until its predecessor's lease has run out.
		"node-lease-duration-seconds": "20",
	},
	// With leader election, these two would exit when a test halts the API server and they lose their lease.
	"kube-controller-manager": {"leader-elect": "false"},
	"kube-scheduler":          {"leader-elect": "false"},
}

// create writes the kubeconfig last, so a folder without one is left from an interrupted create, and is made again.
func (p *Plane) create(ctx context.Context, local LocalPods) error {
	if err := errors.Join(p.Stop(), os.RemoveAll(p.kwokPath()), os.MkdirAll(p.dir, 0o700)); err != nil {
		return err
	}
	firstPort, release, err := claimPorts()
	if err != nil {
		return err
	}
	defer release()
	configFile := filepath.Join(p.dir, "config.yaml")
	if err := errors.Join(process.WriteJSON(p.localPodsFile(), local), p.writeConfig(configFile, firstPort, local)); err != nil {
		return err
	}
	if err := p.kwokctl(ctx, "create", "cluster", "--config", configFile, "--kubeconfig", ""); err != nil {
		return err
	}
	p.Kubeconfig = p.kwokPath("kubeconfig.yaml")
	if err := p.Connect(); err != nil {
		return err
	}
	if err := p.awaitReady(ctx); err != nil {
		return err
	}
	return errors.Join(p.exportKubeconfig(), p.Connect())
}

func (p *Plane) writeConfig(file string, firstPort int, local LocalPods) error {
	options := object{
		"runtime":                     "binary",
		"bindAddress":                 "127.0.0.1",
		"kubeVersion":                 "v" + toolchain.Kubernetes.Version,
		"disableQPSLimits":            true,
		"etcdBinary":                  toolchain.Kubernetes.Path("etcd"),
		"kubeApiserverBinary":         toolchain.Kubernetes.Path(apiServer),
		"kubeControllerManagerBinary": toolchain.Kubernetes.Path("kube-controller-manager"),
		"kubeSchedulerBinary":         toolchain.Kubernetes.Path("kube-scheduler"),
		"kubectlBinary":               toolchain.Kubernetes.Path("kubectl"),
		"kwokControllerBinary":        toolchain.KWOK.Path("kwok"),
	}
	for i, option := range portOptions {
		options[option] = firstPort + i
	}
	egressFile := filepath.Join(p.dir, "egress.yaml")
	if err := os.WriteFile(egressFile, []byte(egressConfig), 0o600); err != nil {
		return err
	}
	var patches []object
	for _, component := range components {
		var args []object
		for key, value := range extraArgs[component] {
			args = append(args, object{"key": key, "value": value})
		}
		for key, value := range overriddenArgs[component] {
			args = append(args, object{"key": key, "value": value, "override": true})
		}
		if component == apiServer {
			args = append(args, object{"key": "egress-selector-config-file", "value": egressFile},
				object{"key": "kubelet-client-certificate", "value": p.kwokPath("pki", "admin.crt")}, object{"key": "kubelet-client-key", "value": p.kwokPath("pki", "admin.key")})
		}
		patches = append(patches, object{"name": component, "extraArgs": args})
	}
	config, err := yaml.Marshal(object{
		"apiVersion": "config.kwok.x-k8s.io/v1alpha1", "kind": "KwokctlConfiguration", "options": options, "componentsPatches": patches,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(file, fmt.Appendf(nil, "%s---\n%s", config, strings.ReplaceAll(stages, "IS_LOCAL_POD", local.query())), 0o600)
}

// exportKubeconfig makes a kubeconfig that holds its certificates, as a cloud's download does.
func (p *Plane) exportKubeconfig() error {
	config, err := clientcmd.LoadFromFile(p.Kubeconfig)
	if err != nil {
		return err
	}
	if err := api.FlattenConfig(config); err != nil {
		return err
	}
	p.Kubeconfig = At(p.dir).Kubeconfig
	return clientcmd.WriteToFile(*config, p.Kubeconfig)
}

// claimPorts finds consecutive free ports below the kernel's ephemeral range. The lock keeps other control planes off
// them until they are bound. The random choice makes a clash unlikely later, while this one is stopped.
func claimPorts() (first int, release func(), err error) {
	for range 100 {
		first = 20000 + ports*rand.IntN(1500)
		release, err = process.Lock(filepath.Join(toolchain.Cache(), "ports", fmt.Sprint(first)))
		if err != nil {
			return 0, nil, err
		}
		if err = portsFree(first); err == nil {
			return first, release, nil
		}
		release()
	}
	return 0, nil, fmt.Errorf("no free ports on loopback: %w", err)
}

func portsFree(first int) error {
	for i := range ports {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", first+i))
		if err != nil {
			return err
		}
		if err := listener.Close(); err != nil {
			return err
		}
	}
	return nil
}
