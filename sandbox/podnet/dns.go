package podnet

import (
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/net/dns/dnsmessage"
)

// ResolvConf is the /etc/resolv.conf of a pod in this Kubernetes namespace.
func ResolvConf(namespace string) string {
	return fmt.Sprintf("nameserver %s\nsearch %s.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n", Gateway, namespace)
}

func (n *Network) serveDNS(lookUp func(name string) []string) error {
	return n.hub.Do(func() error {
		conn, err := net.ListenPacket("udp", Gateway+":53")
		if err != nil {
			return err
		}
		go func() {
			for packet := make([]byte, 4096); ; {
				size, from, err := conn.ReadFrom(packet)
				if err != nil {
					return
				}
				var query dnsmessage.Message
				if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
					continue
				}
				if reply, err := answer(query, lookUp(query.Questions[0].Name.String())).Pack(); err == nil {
					_, _ = conn.WriteTo(reply, from)
				}
			}
		}()
		return nil
	})
}

func answer(query dnsmessage.Message, addresses []string) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
	if len(addresses) == 0 {
		reply.RCode = dnsmessage.RCodeNameError
	}
	for _, text := range addresses {
		if address, _ := netip.ParseAddr(text); address.Is4() && question.Type == dnsmessage.TypeA {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: address.As4()},
			})
		}
	}
	return reply
}
