package google

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
)

var (
	computeNamePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	// A network's or a subnet's path, or its whole URL. The groups are the project, a subnet's region, and the name.
	computePathPattern = regexp.MustCompile(`^(?:.*/)?projects/([^/]+)/(?:global/networks|regions/([^/]+)/subnetworks)/([^/]+)$`)
)

// NetworkConfig is the section network.
type NetworkConfig struct {
	Name         string `key:"name" as:"name"`
	Subnet       string `key:"subnet" as:"name"`
	PodRange     string `key:"podRange" as:"name"`
	ServiceRange string `key:"serviceRange" as:"name"`
	Project      string `key:"project" as:"name"`
	GrantAccess  *bool  `key:"grantAccess"`

	NodeCIDR         string `key:"nodeCidr"`
	PodCIDR          string `key:"podCidr"`
	ServiceCIDR      string `key:"serviceCidr"`
	ControlPlaneCIDR string `key:"controlPlaneCidr"`

	NAT             *bool `key:"nat"`
	PrivateEndpoint bool  `key:"privateEndpoint"`
}

// Network is the cluster's network. Its zero value is a VPC of the stack's own, with the default ranges and a NAT.
type Network struct {
	Existing        *ExistingNetwork // nil if the stack makes the VPC
	WithoutNAT      bool
	PrivateEndpoint bool

	ranges Ranges
}

// ExistingNetwork is a VPC that is managed elsewhere.
type ExistingNetwork struct {
	Project, Name, Subnet  string
	PodRange, ServiceRange string
	Shared                 bool // Project is a Shared VPC's host, and not the stack's own project
	GrantAccess            bool // the stack gives GKE its roles in the host project
}

// Ranges gives the network's address ranges. Those of an existing VPC are known once Plan.UseSubnet has been called.
func (n Network) Ranges() Ranges { return cmp.Or(n.ranges, DefaultRanges) }

func resolveNetwork(r *decode.Report, given NetworkConfig, google *Google) Network {
	network := Network{PrivateEndpoint: given.PrivateEndpoint}
	network.ranges.ControlPlane = check.CIDR(r, "network.controlPlaneCidr",
		cmp.Or(given.ControlPlaneCIDR, ControlPlaneCIDR))
	if given.Name+given.Subnet+given.PodRange+given.ServiceRange+given.Project == "" {
		resolveOwnNetwork(r, given, &network)
	} else {
		resolveExistingNetwork(r, given, google, &network)
	}
	if shared := network.Existing != nil && network.Existing.Shared; !shared && r.GivenKeys["network.grantAccess"] {
		r.Warn("network.grantAccess", "has no effect unless network.project names a Shared VPC's host")
	}
	isPublic := func(cidr string) bool { return !isInternal(netip.MustParsePrefix(cidr)) }
	if i := slices.IndexFunc(google.AuthorizedNetworks, isPublic); given.PrivateEndpoint && i >= 0 {
		r.Fail("authorizedNetworks", "%q is a public range, which GKE refuses with network.privateEndpoint; give the internal ranges that may reach the control plane",
			google.AuthorizedNetworks[i])
	}
	return network
}

func resolveOwnNetwork(r *decode.Report, given NetworkConfig, network *Network) {
	network.ranges.Nodes = check.CIDR(r, "network.nodeCidr", cmp.Or(given.NodeCIDR, NodeCIDR))
	network.ranges.Pods = check.CIDR(r, "network.podCidr", cmp.Or(given.PodCIDR, PodCIDR))
	network.ranges.Services = check.CIDR(r, "network.serviceCidr", cmp.Or(given.ServiceCIDR, ServiceCIDR))

	if network.WithoutNAT = given.NAT != nil && !*given.NAT; network.WithoutNAT {
		r.Warn("network.nat", "is false, so nodes reach neither Docker Hub nor Hugging Face; keep images in Artifact Registry and models in the bucket")
	}
	if given.PrivateEndpoint {
		r.Warn("network.privateEndpoint", "is in a VPC of the stack's own, so Pulumi must run there too, and a first update from elsewhere fails at the Kubernetes objects; see docs/administrators/network.md")
	}
}

func resolveExistingNetwork(r *decode.Report, given NetworkConfig, google *Google, network *Network) {
	existing := &ExistingNetwork{Project: given.Project, GrantAccess: given.GrantAccess == nil || *given.GrantAccess}
	name := func(key, text string) string {
		if path := computePathPattern.FindStringSubmatch(text); path != nil {
			project, region := path[1], path[2]
			if existing.Project = cmp.Or(existing.Project, project); existing.Project != project {
				r.Fail(key, "%q is not in the network's project, %q; give the same project throughout", text, existing.Project)
			}
			if region != "" && google.Region != "" && region != google.Region {
				r.Fail(key, "%q is in another region than the cluster's, %s; use a subnet there, or change gcp:zone or gcp:region", text, google.Region)
			}
			text = path[3]
		}
		if text == "" {
			r.Fail(key, "is not set; an existing VPC needs network.name, subnet, podRange and serviceRange, as gcloud container subnets list-usable shows them")
		} else if !computeNamePattern.MatchString(text) {
			r.Fail(key, "%q is not a name; give the name, and not the addresses, that gcloud container subnets list-usable shows", text)
		}
		return text
	}
	existing.Name, existing.Subnet = name("network.name", given.Name), name("network.subnet", given.Subnet)
	existing.PodRange, existing.ServiceRange = name("network.podRange", given.PodRange), name("network.serviceRange", given.ServiceRange)
	if existing.PodRange == existing.ServiceRange {
		r.Fail("network.serviceRange", "%q is also network.podRange; pods and Services need a secondary range each", existing.ServiceRange)
	}
	if existing.Project != "" && !projectPattern.MatchString(existing.Project) {
		r.Fail("network.project", "%q is not a project ID; use the ID that gcloud projects list shows, not the name or number", existing.Project)
	}
	existing.Project = cmp.Or(existing.Project, google.Project)
	existing.Shared = existing.Project != google.Project
	network.Existing, network.WithoutNAT = existing, given.NAT == nil || !*given.NAT

	for _, key := range []string{"network.nodeCidr", "network.podCidr", "network.serviceCidr"} {
		if r.GivenKeys[key] {
			r.Fail(key, "is for a VPC that the stack makes, but the existing subnet has ranges of its own; remove it")
		}
	}
	if given.ControlPlaneCIDR == "" {
		r.Warn("network.controlPlaneCidr", "is not set, and only one cluster in a VPC can have the default, %s; give a /28 that nothing in the VPC uses", ControlPlaneCIDR)
	}
}
