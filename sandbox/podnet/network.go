// Package podnet is the private network of one cluster's local pods. Each pod has a network namespace
// and an address of its own, so it listens on the ports that its spec names and clashes with nothing.
// No interface joins this network to the machine's: the only ways in and out lead through this process.
//
// It needs the administrator's rights of a user namespace; see UserNamespace.
package podnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// Gateway is this process's address in the network. KWOK numbers simulated pods from 198.18.0.1, far below it.
const Gateway = "198.18.128.1"

const podLink, podPrefixBits = "eth0", 17

// UserNamespace makes a process the administrator of namespaces of its own. To the machine it is still the same user.
func UserNamespace() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}

// Namespace is a network namespace.
type Namespace struct{ handle netns.NsHandle }

// Do calls work on a thread in the namespace. Sockets and processes that work creates stay in it.
func (n Namespace) Do(work func() error) error {
	return onSpareThread(func() error {
		if err := netns.Set(n.handle); err != nil {
			return err
		}
		return work()
	})
}

// Dial connects to an IP address and port from inside the namespace.
func (n Namespace) Dial(address string) (conn net.Conn, err error) {
	err = n.Do(func() (err error) {
		conn, err = net.DialTimeout("tcp", address, dialTimeout)
		return err
	})
	return conn, err
}

func (n Namespace) listen(address string) (listener net.Listener, err error) {
	err = n.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener, err
}

// Unplug takes a pod's link to the bridge down.
func (n Namespace) Unplug() error {
	return n.Do(func() error {
		link, err := netlink.LinkByName(podLink)
		if err != nil {
			return err
		}
		return netlink.LinkSetDown(link)
	})
}

// Close lets the kernel remove the namespace, and its link to the bridge, once its processes have ended.
func (n Namespace) Close() error { return n.handle.Close() }

// onSpareThread runs work on a thread that it never unlocks. Go then ends the thread, so no other goroutine runs in the wrong namespace.
func onSpareThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- work()
	}()
	return <-result
}

func newNamespace(setUp func() error) (n Namespace, err error) {
	err = onSpareThread(func() (err error) {
		if n.handle, err = netns.New(); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		return errors.Join(bringUp("lo"), setUp())
	})
	return n, err
}

func bringUp(name string, addresses ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, text := range addresses {
		address, err := netlink.ParseAddr(text)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, address); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}

// Network is a bridge, in a namespace that no pod is in.
type Network struct {
	hub    Namespace
	bridge *netlink.Bridge

	mutex sync.Mutex
	last  netip.Addr
}

// New makes a network without pods.
func New() (n *Network, err error) {
	// Without a fixed MAC address, a bridge changes its own as pods come and go, which stalls their connections.
	attributes := netlink.LinkAttrs{Name: "pods", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}
	n = &Network{bridge: &netlink.Bridge{LinkAttrs: attributes}, last: netip.MustParseAddr(Gateway)}
	n.hub, err = newNamespace(func() error {
		if err := netlink.LinkAdd(n.bridge); err != nil {
			return fmt.Errorf("make a bridge: %w", err)
		}
		return errors.Join(bringUp(n.bridge.Name, fmt.Sprint(Gateway, "/", podPrefixBits)), bringUp("lo", serviceRange))
	})
	return n, err
}

// AddPod makes a namespace that is joined to the bridge, and returns it with its address.
func (n *Network) AddPod() (Namespace, string, error) {
	n.mutex.Lock()
	n.last = n.last.Next()
	address := n.last
	n.mutex.Unlock()

	outer := fmt.Sprintf("pod%x", address.As4())
	pod, err := newNamespace(func() error {
		pair := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: outer, PeerNamespace: netlink.NsFd(n.hub.handle)}
		pair.Name = podLink
		if err := netlink.LinkAdd(pair); err != nil {
			return fmt.Errorf("make a virtual Ethernet pair: %w", err)
		}
		return errors.Join(bringUp(pair.Name, fmt.Sprint(address, "/", podPrefixBits)), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(Gateway)}))
	})
	if err != nil {
		return pod, "", err
	}
	return pod, address.String(), n.hub.Do(func() error {
		link, err := netlink.LinkByName(outer)
		if err != nil {
			return err
		}
		return errors.Join(netlink.LinkSetMaster(link, n.bridge), netlink.LinkSetUp(link))
	})
}
