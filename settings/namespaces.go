package settings

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	// 40 leaves room for the rest of a bucket's name.
	namespacePattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)
	reservedPattern   = regexp.MustCompile(`^(default|` + OperatorNamespace + `|(kube|gke|gmp)-.*)$`)
	bucketPartPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?$`)
	addressPattern    = regexp.MustCompile(`^[\w'+=&%#-]+(\.[\w'+=&%#-]+)*@(` + hostLabel + `\.)+[a-z][a-z0-9-]*[a-z0-9]$`)
)

// On an existing cluster, the network policies let this namespace's pods reach every pod of the stack.
const collectorNamespace = "monitoring"

func (r *resolver) resolveNamespaces() {
	main := r.namespace("namespace", "", r.config.Namespace, r.config.tenantConfig)
	main.Key, main.ReservedGPUs = "main", gpusOf(r.plan.deployments())
	r.plan.Namespaces = []Namespace{main}
	if needed := gpusOf(r.plan.workloads()); r.config.GPUQuota != nil && needed > main.GPUQuota {
		r.fail("gpuQuota", "%d is too few for %s together; raise it to %d, or lower or turn off one of them", main.GPUQuota, describeGPUUse(r.plan.workloads()), needed)
	}

	bucketUsers := map[string]string{main.Bucket: main.Name}
	for _, name := range slices.Sorted(maps.Keys(r.config.Teams)) {
		key, given := "teams."+name, r.config.Teams[name]
		if name == main.Name {
			r.fail(key, "%q is the main namespace; give the team another name", name)
		}
		team := r.namespace(key, key+".", name, given.tenantConfig)
		team.Key, team.Members = "team-"+name, r.members(key+".members", given.Members)
		if other, taken := bucketUsers[team.Bucket]; taken && team.Bucket != "" {
			r.warn(key+".bucket", "%q is also the bucket of %s, so each can change the other's files", team.Bucket, other)
		}
		bucketUsers[team.Bucket] = name
		r.plan.Namespaces = append(r.plan.Namespaces, team)
	}
}

func (r *resolver) namespace(nameKey, keyPrefix, name string, given tenantConfig) Namespace {
	if !namespacePattern.MatchString(name) {
		r.fail(nameKey, "%q is not a namespace's name: up to 40 letters, digits and hyphens, with no hyphen first or last", name)
	} else if reservedPattern.MatchString(name) {
		r.fail(nameKey, "%q belongs to the cluster or the operator; choose another name", name)
	} else if name == collectorNamespace && r.plan.Google == nil {
		r.fail(nameKey, "%q is taken for the cluster's metrics collector, whose pods may reach every namespace of the stack; choose another name", name)
	}
	namespace := Namespace{Name: name, ServiceAccount: "workload", GPUQuota: r.gpuQuota(keyPrefix+"gpuQuota", given.GPUQuota)}
	namespace.MaxGPUsPerPod = namespace.GPUQuota
	if r.plan.Google == nil {
		return namespace
	}

	largestPod := 0
	for _, pool := range r.plan.Pools {
		largestPod = max(largestPod, pool.MaxUnitsPerPod)
	}
	namespace.MaxGPUsPerPod = min(namespace.GPUQuota, largestPod)
	// A Workload Identity principal names no cluster, so one name would let dev's pods into prod's bucket.
	namespace.ServiceAccount += strings.TrimPrefix(r.plan.Google.Prefix, "gpu")
	namespace.Bucket = strings.TrimSuffix(strings.TrimPrefix(given.Bucket, "gs://"), "/")
	if given.Bucket != "" && !isBucketName(namespace.Bucket) {
		r.fail(keyPrefix+"bucket", "%q is not a bucket's name; give the name alone, with no folder, as gcloud storage ls shows it", given.Bucket)
	}
	return namespace
}

func isBucketName(name string) bool {
	_, notAnAddress := netip.ParseAddr(name)
	isBadPart := func(part string) bool { return !bucketPartPattern.MatchString(part) }
	return len(name) >= 3 && len(name) <= 222 && notAnAddress != nil && !slices.ContainsFunc(strings.Split(name, "."), isBadPart)
}

func (r *resolver) gpuQuota(key string, given *int) int {
	if r.plan.Google == nil {
		if given == nil {
			r.fail(key, "is not set, and an existing cluster's GPUs cannot be counted; give the number that the namespace may use")
			return 0
		}
		return *given
	}
	reachable := 0
	for _, pool := range r.plan.Pools {
		reachable += pool.UnitsPerNode * pool.MaxNodes
	}
	if given == nil {
		return reachable
	}
	if everyPoolKnown := len(r.plan.Pools) == len(r.config.Pools)+1; everyPoolKnown && *given > reachable {
		r.fail(key, "%d is more than the %s that the pools have at their maxNodes; lower it, or raise maxNodes", *given, plural(reachable, "GPU"))
	}
	return *given
}

func (r *resolver) members(key string, given []string) []Member {
	kinds := map[string]string{"user": "user", "serviceaccount": "serviceAccount"}
	// The decoder splits at spaces, which parts "user: ADDRESS".
	given = strings.Fields(strings.ReplaceAll(strings.Join(given, " "), ": ", ":"))
	var members []Member
	for i, text := range given {
		kind, address, _ := strings.Cut(text, ":")
		valid := address != "" && !strings.ContainsAny(address, "<>")
		// Other clusters have user names of their own, in which case matters.
		if r.plan.Google != nil {
			address = strings.ToLower(address)
			valid = addressPattern.MatchString(address)
		}
		if kind = kinds[strings.ToLower(kind)]; kind == "" || !valid {
			r.fail(fmt.Sprintf("%s[%d]", key, i), "%q is not a member; write user:ADDRESS or serviceAccount:ADDRESS", text)
			continue
		}
		members = append(members, Member{kind, address})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(members)
}

// String is the member as IAM spells it.
func (m Member) String() string { return m.Kind + ":" + m.Address }
