package gateway

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"gke-gpu-platform/operator/platform"
)

// callers limits who may come in through Google's public load balancer, behind which no firewall sees the caller's address.
type callers struct{ loadBalancer, allowed []netip.Prefix }

func newCallers(config platform.Gateway) (c callers, err error) {
	parse := func(cidrs []string) (prefixes []netip.Prefix) {
		for _, cidr := range cidrs {
			prefix, parseErr := netip.ParsePrefix(cidr)
			prefixes, err = append(prefixes, prefix), errors.Join(err, parseErr)
		}
		return prefixes
	}
	c = callers{parse(config.LoadBalancerCIDRs), parse(config.AllowedCIDRs)}
	return c, err
}

func (c callers) check(r *http.Request) error {
	if len(c.allowed) == 0 {
		return nil
	}
	if peer, _ := netip.ParseAddrPort(r.RemoteAddr); !contains(c.loadBalancer, peer.Addr()) {
		return nil
	}
	// The load balancer appends its caller's address and then its own. Whatever comes before those two, the caller wrote.
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	if len(hops) >= 2 {
		if caller, _ := netip.ParseAddr(strings.TrimSpace(hops[len(hops)-2])); contains(c.allowed, caller) {
			return nil
		}
	}
	return refuse(http.StatusForbidden, "address_not_allowed", "Your address is not in gateway.allowedCidrs.")
}

func contains(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address.Unmap()) })
}
