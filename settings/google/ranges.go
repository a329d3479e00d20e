package google

import (
	"math/bits"
	"net/netip"
	"slices"

	"gke-gpu-platform/settings/internal/decode"
)

// Ranges are a cluster's four address ranges.
type Ranges struct{ Nodes, Pods, Services, ControlPlane string }

// The default address ranges of a VPC that the stack makes.
const (
	NodeCIDR         = "10.16.0.0/20"
	ServiceCIDR      = "10.17.0.0/20"
	PodCIDR          = "10.32.0.0/12"
	ControlPlaneCIDR = "172.16.0.0/28"
)

// DefaultRanges are those of a VPC that the stack makes, unless the config gives others.
var DefaultRanges = Ranges{Nodes: NodeCIDR, Pods: PodCIDR, Services: ServiceCIDR, ControlPlane: ControlPlaneCIDR}

var (
	// Google takes none of these in a subnet, and GKE's nodes use the first for themselves.
	forbiddenRanges = prefixes("172.17.0.0/16", "0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4")
	// No address in these is reachable from the internet.
	internalRanges = prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15", "240.0.0.0/4")
)

const (
	// GKE gives each node a /24 of the pods' range.
	podBitsPerNode = 24
	// Google keeps four addresses of a subnet, and the RL agent's load balancer takes one.
	addressesBesideNodes = 5
)

func prefixes(cidrs ...string) (parsed []netip.Prefix) {
	for _, cidr := range cidrs {
		parsed = append(parsed, netip.MustParsePrefix(cidr))
	}
	return parsed
}

func isInternal(prefix netip.Prefix) bool {
	return slices.ContainsFunc(internalRanges, func(internal netip.Prefix) bool {
		return internal.Overlaps(prefix) && internal.Bits() <= prefix.Bits()
	})
}

// CheckRanges checks the ranges that the config gives, for a cluster whose GPU pools can grow to gpuNodes together.
func (g *Google) CheckRanges(r *decode.Report, gpuNodes int) {
	g.checkRanges(r, gpuNodes, Ranges{
		Nodes: "network.nodeCidr", Pods: "network.podCidr", Services: "network.serviceCidr",
		ControlPlane: "network.controlPlaneCidr",
	})
}

// checkRanges refuses ranges that overlap, or whose size GKE or the pools can't work with. It passes over an empty one.
// keys has, in each range's place, the config key to blame.
func (g *Google) checkRanges(r *decode.Report, gpuNodes int, keys Ranges) {
	type keyedRange struct {
		key string
		netip.Prefix
	}
	var checked []keyedRange
	// check reports whether the range's size is left to check.
	check := func(key, cidr string) (prefixBits int, usable bool) {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return 0, false
		}
		if i := slices.IndexFunc(forbiddenRanges, prefix.Overlaps); i >= 0 {
			r.Fail(key, "%q overlaps %s, which a GKE cluster can't use; choose another range", cidr, forbiddenRanges[i])
		}
		if i := slices.IndexFunc(checked, func(other keyedRange) bool { return other.Overlaps(prefix) }); i >= 0 {
			r.Fail(key, "%q overlaps %q of %s; give each a range of its own", cidr, checked[i].Prefix, checked[i].key)
		}
		checked = append(checked, keyedRange{key, prefix})
		return prefix.Bits(), true
	}

	ranges, systemNodes := g.Network.ranges, g.System.MaxNodes
	// An upgrade adds one node to the system pool.
	needed := gpuNodes + systemNodes + 1
	checkRoom := func(key, cidr string, room, bitsNeeded int) {
		if room < needed && !r.Failed("pools") {
			r.Fail(key, "%q has room for %d nodes, but the pools need %d: %d GPU nodes at maxNodes, %d system nodes and 1 for upgrades; use a /%d or larger, or lower maxNodes",
				cidr, max(room, 0), needed, gpuNodes, systemNodes, bitsNeeded)
		}
	}
	if size, usable := check(keys.Nodes, ranges.Nodes); usable {
		checkRoom(keys.Nodes, ranges.Nodes, 1<<(32-size)-addressesBesideNodes, 32-bits.Len(uint(needed+addressesBesideNodes-1)))
	}
	if size, usable := check(keys.Pods, ranges.Pods); usable {
		checkRoom(keys.Pods, ranges.Pods, 1<<podBitsPerNode>>size, podBitsPerNode-bits.Len(uint(needed-1)))
	}
	if size, usable := check(keys.Services, ranges.Services); usable && (size < 16 || size > 28) {
		r.Fail(keys.Services, "%q is not from a /16 to a /28, which GKE takes for Services; a /24 has room for 256", ranges.Services)
	}
	if size, usable := check(keys.ControlPlane, ranges.ControlPlane); usable && size != 28 {
		r.Fail(keys.ControlPlane, "%q is not a /28, the only size that GKE takes for the control plane", ranges.ControlPlane)
	}
}
