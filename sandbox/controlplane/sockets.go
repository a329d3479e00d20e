package controlplane

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path"
)

// The sockets are in the components' working folder, which only its owner can enter. They go by relative paths, since
// a socket's path may have only 108 bytes. etcd wants its sockets' names in the form of a host and a port.
const (
	etcdSocket, etcdPeerSocket = "unix://localhost:2379", "unix://localhost:2380"
	tunnelSocket               = "tunnel.sock"
)

// egressConfig sends every connection that the API server makes into the cluster through the tunnel. Pods' and Services'
// addresses exist only in the pods' network, and the API server would otherwise look for them on the machine's.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + tunnelSocket + `}}}
`

// removeStaleSockets removes those of an etcd that was killed, which would keep the next from listening.
func (p *Plane) removeStaleSockets() error {
	if p.component("etcd").PID() != 0 {
		return nil
	}
	return errors.Join(os.RemoveAll(p.kwokPath(path.Base(etcdSocket))), os.RemoveAll(p.kwokPath(path.Base(etcdPeerSocket))))
}

// ListenForTunnel is for the kubelet, which answers the API server's CONNECT requests.
func (p *Plane) ListenForTunnel() (net.Listener, error) {
	if err := os.RemoveAll(p.kwokPath(tunnelSocket)); err != nil {
		return nil, err
	}
	folder, err := os.Open(p.kwokPath())
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), tunnelSocket)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // That path means something else once the folder is closed.
	return listener, nil
}
