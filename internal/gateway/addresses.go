package gateway

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"gke-gpu-platform/internal/contract"
)

// addresses limits who may come in through Google's public load balancer, behind which no firewall sees the caller's address.
type addresses struct{ loadBalancer, allowed []netip.Prefix }

func newAddresses(config contract.Gateway) (c addresses, err error) {
	parse := func(cidrs []string) (prefixes []netip.Prefix) {
		for _, cidr := range cidrs {
			prefix, parseErr := netip.ParsePrefix(cidr)
			prefixes, err = append(prefixes, prefix), errors.Join(err, parseErr)
		}
		return prefixes
	}
	c = addresses{parse(config.LoadBalancerCIDRs), parse(config.AllowedCIDRs)}
	return c, err
}

func (c addresses) isPublic() bool { return len(c.loadBalancer) > 0 }

// of returns the caller's own address, which is not valid if the load balancer has not passed one on.
func (c addresses) of(r *http.Request) (address netip.Addr, isAllowed bool) {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	if !contains(c.loadBalancer, peer.Addr()) {
		return peer.Addr(), true
	}
	// The load balancer appends its caller's address and then its own. Whatever comes before those two, the caller wrote.
	if hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ","); len(hops) >= 2 {
		address, _ = netip.ParseAddr(strings.TrimSpace(hops[len(hops)-2]))
	}
	return address, len(c.allowed) == 0 || contains(c.allowed, address)
}

func contains(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address.Unmap()) })
}
