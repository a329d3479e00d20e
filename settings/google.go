package settings

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"gke-gpu-platform/catalog"
)

var (
	projectPattern = regexp.MustCompile(`^[a-z][a-z0-9-]{0,28}[a-z0-9]$`)
	regionPattern  = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+$`)
	zonePattern    = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+-[a-z]$`)
	notInNames     = regexp.MustCompile(`[^a-z0-9]+`)
)

// GKE reads people's groups only from a group of this name.
const securityGroupPrefix = "gke-security-groups@"

type onGKE struct {
	*resolver
	source Source
}

func (r onGKE) resolveCluster() {
	value := func(key string) string { return strings.ToLower(strings.TrimSpace(r.source.Values[key])) }
	google := &Google{Project: value("gcp:project"), AuthorizedNetworks: r.cidrs("authorizedNetworks", r.config.AuthorizedNetworks)}
	google.NetworksAreSecret = r.IsSecret("authorizedNetworks")
	r.plan.Google = google

	if google.Project == "" {
		r.Fail("gcp:project", "is not set; run pulumi config set gcp:project YOUR_PROJECT_ID")
	} else if !projectPattern.MatchString(google.Project) {
		r.Fail("gcp:project", "%q is not a project ID; use the ID that gcloud projects list shows, not the name or number", google.Project)
	}
	google.Region, google.Location = r.location(value("gcp:zone"), value("gcp:region"))
	google.Stack, google.Prefix = stackNames(r.source.Project, r.source.Stack)

	if r.GivenKeys["authorizedNetworks"] && len(r.config.AuthorizedNetworks) == 0 {
		r.Fail("authorizedNetworks", "is an empty list, which could mean everyone or no one; add a CIDR, or remove the key")
	} else if len(google.AuthorizedNetworks) > 100 {
		r.Fail("authorizedNetworks", "has %d ranges; GKE takes 100", len(google.AuthorizedNetworks))
	}
	google.SignIn = map[string]Secret{}
	for _, key := range []string{"gcp:credentials", "gcp:accessToken", "gcp:impersonateServiceAccount"} {
		if value := r.source.Values[key]; value != "" {
			google.SignIn[strings.TrimPrefix(key, "gcp:")] = Secret(value)
			r.Warn(key, "is used for Google Cloud only; the cluster is reached with application-default credentials, so give those the same identity")
		}
	}

	// A standard disk, because a new project has only 250 GB of SSD quota and GPU nodes need it.
	google.System = Nodes{
		Name: SystemPool, Machine: catalog.SystemMachine, Capacity: OnDemand, MinNodes: 1, MaxNodes: 3, InitialNodesPerZone: 1,
		DiskType: "pd-standard", DiskSizeGB: 100, Labels: map[string]string{PoolLabel: SystemPool},
	}
	if google.regional() {
		google.System.MinNodes, google.System.MaxNodes = 2, 6
	}
	r.plan.CPU = Placement{NodeSelector: google.System.Labels}
	r.plan.Storage = bucketStorage()
	r.resolvePools()
	r.resolveNetwork()
	r.resolveNames()
	r.resolveMaintenance()
	r.resolveMonitoring()
}

func (r onGKE) resolveNames() {
	google, name, group := r.plan.Google, r.config.ClusterName, strings.TrimPrefix(r.config.SecurityGroup, "group:")
	if name != "" && (len(name) > 40 || !computeNamePattern.MatchString(name)) {
		r.Fail("clusterName", "%q is not a cluster's name: up to 40 letters, digits and hyphens, a letter first and no hyphen last", name)
	}
	if group != "" && (!strings.HasPrefix(group, securityGroupPrefix) || !addressPattern.MatchString(group)) {
		r.Fail("securityGroup", "%q is not %sYOUR_DOMAIN, the only name that GKE takes; make that group, and put the teams' groups in it", group, securityGroupPrefix)
	}
	google.ClusterName, google.SecurityGroup, google.releaseChannel = name, group, strings.ToUpper(r.config.ReleaseChannel)
}

// ReleaseChannel is the cluster's channel, as GKE spells it.
func (g *Google) ReleaseChannel() string { return cmp.Or(g.releaseChannel, "REGULAR") }

func (g *Google) regional() bool { return g.Location == g.Region }

func (r *resolver) location(zone, region string) (string, string) {
	switch {
	case zone == "" && region == "":
		r.Fail("gcp:zone", "is not set; set it for a zonal cluster (us-central1-a), or gcp:region alone for a regional one (us-central1)")
	case region != "" && !regionPattern.MatchString(region):
		r.Fail("gcp:region", "%q is not a region such as us-central1; a zone goes in gcp:zone", region)
	case zone == "":
		return region, region
	case !zonePattern.MatchString(zone):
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
	short = strings.Trim(notInNames.ReplaceAllString(strings.ToLower(stack), "-"), "-")
	short = strings.TrimRight(short[:min(len(short), 13)], "-")
	if short == "" {
		short = "stack"
	}
	hash := sha256.Sum256([]byte(project + "/" + stack))
	return short, fmt.Sprintf("gpu-%s-%x", short, hash[:3])
}

func bucketStorage() Storage {
	sidecar := Resources{MilliCPU: 250, MemoryMiB: 256}
	return Storage{
		// Kubernetes wants a class and a size. The class only pairs the claim with its volume, and the size limits nothing.
		Class: "gcs-fuse", Size: "1Ti", AccessMode: ReadWriteMany, Sidecar: sidecar,
		PodAnnotations: map[string]string{
			"gke-gcsfuse/volumes":                   "true",
			"gke-gcsfuse/cpu-request":               fmt.Sprintf("%dm", sidecar.MilliCPU),
			"gke-gcsfuse/memory-request":            fmt.Sprintf("%dMi", sidecar.MemoryMiB),
			"gke-gcsfuse/ephemeral-storage-request": "1Gi",
			// "0" is no limit. A CPU limit slows every read, and the mount dies with a sidecar that runs out of memory.
			"gke-gcsfuse/cpu-limit":    "0",
			"gke-gcsfuse/memory-limit": "0",
			// A limit on the sidecar would cap the whole pod, and evict it while it downloads a model.
			"gke-gcsfuse/ephemeral-storage-limit": "0",
		},
	}
}
