package settings

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

var (
	// A namespace's name is part of its bucket's name, so it may have only 40 characters.
	namespacePattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)
	reservedPattern   = regexp.MustCompile(`^(default|` + OperatorNamespace + `|(kube|gke|gmp)-.*)$`)
	bucketPartPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?$`)
	addressPattern    = regexp.MustCompile(`^[\w'+=&%#-]+(\.[\w'+=&%#-]+)*@(` + hostLabel + `\.)+[a-z][a-z0-9-]*[a-z0-9]$`)
)

func (r *resolver) resolveNamespaces() {
	main := r.namespace("namespace", "", r.config.Namespace, r.config.NamespaceConfig)
	main.Key, main.ReservedGPUs = "main", gpusOf(r.plan.Deployments())
	r.plan.Namespaces = []Namespace{main}
	if needed := gpusOf(r.plan.Workloads()); r.config.GPUQuota != nil && needed > main.GPUQuota {
		r.Fail("gpuQuota", "%d is too few for %s together; raise it to %d, or lower or turn off one of them", main.GPUQuota, describeGPUUse(r.plan.Workloads()), needed)
	}

	bucketUsers := map[string]string{main.Bucket: main.Name}
	for _, name := range slices.Sorted(maps.Keys(r.config.Teams)) {
		key, given := "teams."+name, r.config.Teams[name]
		if name == main.Name {
			r.Fail(key, "%q is the main namespace; give the team another name", name)
		}
		team := r.namespace(key, key+".", name, given.NamespaceConfig)
		team.Key, team.Members = "team-"+name, r.members(key+".members", given.Members)
		team.HFToken, team.RegistryAuth, _ = r.credentials(key+".", given.HFToken, given.RegistryAuth)
		if other, taken := bucketUsers[team.Bucket]; taken && team.Bucket != "" {
			r.Warn(key+".bucket", "%q is also the bucket of %s, so each can change the other's files", team.Bucket, other)
		}
		bucketUsers[team.Bucket] = name
		r.plan.Namespaces = append(r.plan.Namespaces, team)
	}
}

// retireTeams comes after the choice of the queue, so that retiring the one team with a guarantee does not also remove Kueue.
func (r *resolver) retireTeams() {
	for i := range r.plan.Namespaces[1:] {
		if team := &r.plan.Namespaces[i+1]; r.config.Teams[team.Name].Retired {
			team.Retired, team.GPUQuota, team.Guarantee = true, 0, nil
			r.Warn("teams."+team.Name, "is retired, so its work on GPUs stops and it is not protected. To remove it, run pulumi config rm --path teams.%s after this update", team.Name)
		}
	}
}

func (r *resolver) namespace(nameKey, keyPrefix, name string, given NamespaceConfig) Namespace {
	if !namespacePattern.MatchString(name) {
		r.Fail(nameKey, "%q is not a namespace's name: up to 40 letters, digits and hyphens, with no hyphen first or last", name)
	} else if reservedPattern.MatchString(name) {
		r.Fail(nameKey, "%q belongs to the cluster or the operator; choose another name", name)
	} else if name == r.plan.Target().MetricsNamespace {
		r.Fail(nameKey, "%q is taken for the cluster's metrics collector, whose pods may reach every namespace of the stack; choose another name", name)
	}
	namespace := Namespace{Name: name, ServiceAccount: "workload"}
	r.target.completeNamespace(&namespace, keyPrefix, given)
	r.resolveGuarantee(&namespace, keyPrefix, given.GPUGuarantee)
	return namespace
}

func (r onGKE) completeNamespace(namespace *Namespace, keyPrefix string, given NamespaceConfig) {
	reachable, largestPod := 0, 0
	for _, pool := range r.plan.Pools {
		reachable, largestPod = reachable+pool.UnitsPerNode*pool.MaxNodes, max(largestPod, pool.MaxUnitsPerPod)
	}
	namespace.GPUQuota = *cmp.Or(given.GPUQuota, &reachable)
	if r.everyPoolIsKnown() && namespace.GPUQuota > reachable {
		r.Fail(keyPrefix+"gpuQuota", "%d is more than the %s that the pools have at their maxNodes; lower it, or raise maxNodes",
			namespace.GPUQuota, words.Plural(reachable, "GPU"))
	}
	namespace.MaxGPUsPerPod = min(namespace.GPUQuota, largestPod)
	// Workload Identity names a service account without its cluster. If two stacks used one name, dev's pods could use prod's bucket.
	namespace.ServiceAccount += strings.TrimPrefix(r.plan.Google.Prefix, "gpu")
	namespace.Bucket = strings.TrimSuffix(strings.TrimPrefix(given.Bucket, "gs://"), "/")
	if given.Bucket != "" && !isBucketName(namespace.Bucket) {
		r.Fail(keyPrefix+"bucket", "%q is not a bucket's name; give the name alone, with no folder, as gcloud storage ls shows it", given.Bucket)
	}
}

func isBucketName(name string) bool {
	_, parseErr := netip.ParseAddr(name)
	isBadPart := func(part string) bool { return !bucketPartPattern.MatchString(part) }
	return len(name) >= 3 && len(name) <= 222 && parseErr != nil && !slices.ContainsFunc(strings.Split(name, "."), isBadPart)
}

func (r onGKE) memberAddress(kind, given string) (string, bool) {
	address := strings.ToLower(given)
	if kind != Group {
		return address, addressPattern.MatchString(address)
	}
	if r.config.SecurityGroup == "" {
		r.Fail("securityGroup", "is not set, and without it GKE knows nobody's groups, so a team's group: member would get no rights; give the address %sYOUR_DOMAIN", securityGroupPrefix)
	}
	// GKE matches a group's address in the letter case that Google Groups has, so the user's is kept.
	return given, addressPattern.MatchString(address)
}

func (r *resolver) members(key string, given []string) []Member {
	kinds := map[string]string{"user": "user", "group": Group, "serviceaccount": "serviceAccount"}
	// The decoder splits lists at spaces, which cuts "user: ADDRESS" in two. This joins the halves again.
	given = strings.Fields(strings.ReplaceAll(strings.Join(given, " "), ": ", ":"))
	var members []Member
	for i, text := range given {
		kind, address, _ := strings.Cut(text, ":")
		kind = kinds[strings.ToLower(kind)]
		address, valid := r.target.memberAddress(kind, address)
		if kind == "" || !valid {
			r.Fail(fmt.Sprintf("%s[%d]", key, i), "%q is not a member; write user:ADDRESS, group:ADDRESS or serviceAccount:ADDRESS", text)
			continue
		}
		members = append(members, Member{kind, address})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(members)
}

// Group is the Kind of a member that is a group of people.
const Group = "group"

// String is the member as IAM spells it.
func (m Member) String() string { return m.Kind + ":" + m.Address }
