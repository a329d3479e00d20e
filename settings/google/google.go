// Package google checks the keys of a cluster on Google Cloud: its project, location, network and monitoring.
package google

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/pools"
)

var (
	projectPattern = regexp.MustCompile(`^[a-z][a-z0-9-]{0,28}[a-z0-9]$`)
	regionPattern  = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+$`)
)

// SecurityGroupPrefix begins the name of the only group from which GKE reads people's groups.
const SecurityGroupPrefix = "gke-security-groups@"

// Config has the top-level keys that describe the cluster on Google Cloud.
type Config struct {
	AuthorizedNetworks                         []string
	ClusterName, ReleaseChannel, SecurityGroup string
	Network                                    NetworkConfig
	Maintenance                                MaintenanceConfig
	Monitoring                                 MonitoringConfig
	Budget                                     *BudgetConfig
}

// Stack is the Pulumi stack that the cluster belongs to.
type Stack struct {
	Project, Name string
	Values        map[string]string // by full key; only the gcp: keys are read
}

// Google is where, and under which names, the stack builds on Google Cloud.
type Google struct {
	Project, Region    string
	Location           string // a zone, or the region
	Stack              string // the stack's name, cut to fit into resource names and labels
	Prefix             string // unique to this stack within the Google project
	AuthorizedNetworks []string
	NetworksAreSecret  bool
	System             pools.Nodes

	Network       Network
	ClusterName   string // empty for a generated one
	Maintenance   *Maintenance
	SecurityGroup string
	Monitoring    *Monitoring // nil when it is off
	Budget        *Budget
	// SignIn has those of the Google provider's keys for signing in that are set, by their names without "gcp:".
	SignIn map[string]decode.Secret

	releaseChannel string
}

// Resolve checks where the cluster goes and how it is run. Call CheckRanges on the result once the pools are known.
func Resolve(r *decode.Report, given Config, stack Stack) *Google {
	value := func(key string) string { return strings.ToLower(strings.TrimSpace(stack.Values[key])) }
	google := &Google{Project: value("gcp:project")}
	google.AuthorizedNetworks = check.CIDRs(r, "authorizedNetworks", given.AuthorizedNetworks)
	google.NetworksAreSecret = r.IsSecret("authorizedNetworks")

	if google.Project == "" {
		r.Fail("gcp:project", "is not set; run pulumi config set gcp:project YOUR_PROJECT_ID")
	} else if !projectPattern.MatchString(google.Project) {
		r.Fail("gcp:project", "%q is not a project ID; use the ID that gcloud projects list shows, not the name or number", google.Project)
	}
	google.Region, google.Location = location(r, value("gcp:zone"), value("gcp:region"))
	google.Stack, google.Prefix = stackNames(stack.Project, stack.Name)

	if r.GivenKeys["authorizedNetworks"] && len(given.AuthorizedNetworks) == 0 {
		r.Fail("authorizedNetworks", "is an empty list, which could mean everyone or no one; add a CIDR, or remove the key")
	} else if len(google.AuthorizedNetworks) > 100 {
		r.Fail("authorizedNetworks", "has %d ranges; GKE takes 100", len(google.AuthorizedNetworks))
	}
	google.SignIn = map[string]decode.Secret{}
	for _, key := range []string{"gcp:credentials", "gcp:accessToken", "gcp:impersonateServiceAccount"} {
		if value := stack.Values[key]; value != "" {
			google.SignIn[strings.TrimPrefix(key, "gcp:")] = decode.Secret(value)
			r.Warn(key, "is used for Google Cloud only; the cluster is reached with application-default credentials, so give those the same identity")
		}
	}

	// A standard disk, because a new project has only 250 GB of SSD quota and GPU nodes need it.
	google.System = pools.Nodes{
		Name: pools.SystemPool, Machine: catalog.SystemMachine, Capacity: pools.OnDemand,
		MinNodes: 1, MaxNodes: 3, InitialNodesPerZone: 1,
		DiskType: "pd-standard", DiskSizeGB: 100, Labels: map[string]string{contract.PoolLabel: pools.SystemPool},
	}
	if google.Location == google.Region {
		google.System.MinNodes, google.System.MaxNodes = 2, 6
	}
	google.Network = resolveNetwork(r, given.Network, google)
	google.ClusterName, google.SecurityGroup = resolveNames(r, given)
	google.releaseChannel = strings.ToUpper(given.ReleaseChannel)
	google.Maintenance = resolveMaintenance(r, given.Maintenance)
	google.Monitoring, google.Budget = resolveMonitoring(r, given.Monitoring, given.Budget)
	return google
}

func resolveNames(r *decode.Report, given Config) (name, group string) {
	name, group = given.ClusterName, strings.TrimPrefix(given.SecurityGroup, "group:")
	if name != "" && (len(name) > 40 || !computeNamePattern.MatchString(name)) {
		r.Fail("clusterName", "%q is not a cluster's name: up to 40 letters, digits and hyphens, a letter first and no hyphen last", name)
	}
	if group != "" && (!strings.HasPrefix(group, SecurityGroupPrefix) || !check.IsEmailAddress(group)) {
		r.Fail("securityGroup",
			"%q is not %sYOUR_DOMAIN, the only name that GKE takes; make that group, "+
				"and put the teams' groups in it", group, SecurityGroupPrefix)
	}
	return name, group
}

// ReleaseChannel is the cluster's channel, as GKE spells it.
func (g *Google) ReleaseChannel() string { return cmp.Or(g.releaseChannel, "REGULAR") }

func location(r *decode.Report, zone, region string) (string, string) {
	switch {
	case zone == "" && region == "":
		r.Fail("gcp:zone", "is not set; set it for a zonal cluster (us-central1-a), or gcp:region alone for a regional one (us-central1)")
	case region != "" && !regionPattern.MatchString(region):
		r.Fail("gcp:region", "%q is not a region such as us-central1; a zone goes in gcp:zone", region)
	case zone == "":
		return region, region
	case !check.IsZone(zone):
		r.Fail("gcp:zone", "%q is not a zone such as us-central1-a; a region goes in gcp:region", zone)
	case region != "" && catalog.RegionOf(zone) != region:
		r.Fail("gcp:zone", "%q is not in gcp:region %q; change it, or remove it for a regional cluster", zone, region)
	default:
		return catalog.RegionOf(zone), zone
	}
	return "", ""
}

// stackNames makes the names that Google resources get. The prefix has at most 24 characters, since a service account's name may have 30.
// The hash tells apart stacks whose names become the same once they are shortened and lower-cased.
func stackNames(project, stack string) (short, prefix string) {
	short = check.Slug(stack)
	short = strings.TrimRight(short[:min(len(short), 13)], "-")
	if short == "" {
		short = "stack"
	}
	hash := sha256.Sum256([]byte(project + "/" + stack))
	return short, fmt.Sprintf("gpu-%s-%x", short, hash[:3])
}
