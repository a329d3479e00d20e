package google

import (
	"maps"
	"net/netip"
	"slices"

	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
)

// Subnet is what Google says of the existing subnet that the config names.
type Subnet struct {
	Network             string // the VPC's name
	Range               string
	SecondaryRanges     map[string]string // by name
	PrivateGoogleAccess bool
}

// UseSubnet makes the checks that Resolve has to leave until the subnet has been looked up, and completes the ranges.
func (g *Google) UseSubnet(r *decode.Report, subnet Subnet, gpuNodes int) {
	existing, ranges := g.Network.Existing, &g.Network.ranges
	if subnet.Network != existing.Name {
		r.Fail("network.name", "subnet %s is in the VPC %s, and not in %s; correct one of the two", existing.Subnet, subnet.Network, existing.Name)
	}
	names := slices.Sorted(maps.Keys(subnet.SecondaryRanges))
	secondary := func(key, name string) string {
		if len(names) == 0 {
			r.Fail(key, "subnet %s has no secondary range; have one added for pods and one for Services", existing.Subnet)
		} else if !slices.Contains(names, name) {
			r.Fail(key, "subnet %s has no secondary range %q; %s", existing.Subnet, name, words.Suggest(name, names))
		}
		return subnet.SecondaryRanges[name]
	}
	keys := Ranges{Nodes: "network.subnet", Pods: "network.podRange", Services: "network.serviceRange", ControlPlane: "network.controlPlaneCidr"}
	ranges.Nodes, ranges.Pods, ranges.Services = subnet.Range, secondary(keys.Pods, existing.PodRange), secondary(keys.Services, existing.ServiceRange)
	g.checkRanges(r, gpuNodes, keys)

	controlPlane, _ := netip.ParsePrefix(ranges.ControlPlane)
	for _, name := range names {
		if other, _ := netip.ParsePrefix(subnet.SecondaryRanges[name]); other.Overlaps(controlPlane) {
			r.Fail(keys.ControlPlane, "%q overlaps the subnet's range %s, %s; give a /28 that nothing in the VPC uses", controlPlane, name, other)
		}
	}
	if !subnet.PrivateGoogleAccess {
		r.Warn(keys.Nodes, "has Private Google Access off, which nodes need for image streaming; have it turned on with "+
			"gcloud compute networks subnets update %s --project %s --region %s "+
			"--enable-private-ip-google-access", existing.Subnet, existing.Project, g.Region)
	}
}
