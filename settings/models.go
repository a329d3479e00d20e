package settings

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

// namedModel is an entry of models, as a section of its own.
type namedModel struct {
	*LLMConfig
	name string
}

func (c *Config) modelSections() (sections []workloadSection) {
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		sections = append(sections, namedModel{new(c.Models[name]), name})
	}
	return sections
}

func (m namedModel) resolve(r *resolver) {
	key := "models." + m.name
	app := "model-" + strings.Trim(notInNames.ReplaceAllString(strings.ToLower(m.name), "-"), "-")
	switch other := slices.IndexFunc(r.plan.Models, func(llm *LLM) bool { return llm.App == app }); {
	case r.plan.Gateway == nil:
		r.failWithoutGateway(key)
	case !adapterNamePattern.MatchString(m.name) || len(m.name) > 50 || app == "model-":
		r.Fail(key, "needs a name of up to 50 letters, digits, dots, slashes and hyphens, which requests give as their model")
	case other >= 0:
		r.Fail(key, "would get the same Deployment, %s, as %s; rename either", app, r.plan.Models[other].Key)
	case !r.GivenKeys[key+".model"]:
		r.Fail(key+".model", "is not set; give a Hugging Face id or a folder on the volume. A name with a dot is set as models[\"a.b\"].model")
	default:
		if llm := m.resolveAs(r, &LLM{Key: key, App: app, Names: []string{m.name}}); llm != nil {
			r.plan.Models = append(r.plan.Models, llm)
		}
	}
}

// resolveScaling sets Replicas to the least, which is what sizing, quota and cost count as always there.
func (r *resolver) resolveScaling(llm *LLM, given LLMConfig) {
	least := *cmp.Or(given.MinReplicas, new(min(*given.Replicas, *cmp.Or(given.MaxReplicas, given.Replicas))))
	most := *cmp.Or(given.MaxReplicas, new(max(*given.Replicas, least)))
	llm.Replicas, llm.TargetRequests, llm.IdleSeconds = least, given.TargetRequests, given.IdleSeconds
	switch {
	case least > most:
		r.Fail(llm.Key+".minReplicas", "%d is more than maxReplicas, which is %d; lower it, or raise that", least, most)
	case least < most && r.plan.Gateway == nil && given.MinReplicas != nil:
		r.failWithoutGateway(llm.Key + ".minReplicas")
	case least < most && r.plan.Gateway == nil:
		r.failWithoutGateway(llm.Key + ".maxReplicas")
	case least < most:
		llm.MaxReplicas = most
	}
}

// checkNamesDiffer refuses a name that the gateway could route two ways.
func (r *resolver) checkNamesDiffer() {
	owners := map[string]string{}
	for _, llm := range r.plan.Models {
		for _, name := range slices.Concat(llm.Names, slices.Sorted(maps.Keys(llm.Adapters))) {
			if owner := cmp.Or(owners[name], llm.Key); owner != llm.Key {
				r.Fail(llm.Key, "answers to %q, as %s does; rename either", name, owner)
			}
			owners[name] = llm.Key
		}
	}
}

// awake returns the Deployments with those that chosen picks at their most replicas.
func (p *Plan) awake(chosen func(ListedWorkload) bool) []ListedWorkload {
	deployments := p.Deployments()
	for i, deployment := range deployments {
		if chosen(deployment) {
			deployments[i].Workload = new(*deployment.Workload)
			deployments[i].Replicas = max(deployment.Replicas, deployment.MaxReplicas)
		}
	}
	return deployments
}

func everyOne(ListedWorkload) bool { return true }

// checkRoomToWake refuses a maxReplicas that could never be reached. Models may share GPUs by taking turns, so if they only
// can't all be at their most together, it warns.
func (r *resolver) checkRoomToWake() {
	for _, llm := range r.plan.Models {
		if llm.MaxReplicas == 0 {
			continue
		}
		if short := r.shortOf(r.plan.awake(func(w ListedWorkload) bool { return w.Key == llm.Key })); short != "" {
			r.Fail(llm.Key+".maxReplicas", "%d can't be reached: %s", llm.MaxReplicas, short)
		}
	}
	if short := r.shortOf(r.plan.awake(everyOne)); short != "" && len(r.Problems) == 0 {
		r.Warn("models", "can't all have their maxReplicas at once, so one may have to wait for another to fall asleep: %s", short)
	}
}

// shortOf says what the Deployments would lack, or returns "".
func (r *resolver) shortOf(deployments []ListedWorkload) string {
	for _, pool := range r.plan.Pools {
		if needed := r.plan.nodesNeeded(pool, slices.Clone(deployments)); pool.MaxNodes > 0 && needed > pool.MaxNodes {
			return describeGPUUse(onPool(pool, deployments)) + " take " + words.Plural(needed, "node") + "; raise " + poolKey(pool.Name, "maxNodes")
		}
	}
	if gpusOf(deployments) > r.plan.Namespaces[0].GPUQuota {
		return describeGPUUse(deployments) + " take " + words.Plural(gpusOf(deployments), "GPU") + "; raise gpuQuota"
	}
	return ""
}

var (
	bucketURLPattern = regexp.MustCompile(`^(?i:gs)://([^/]+)/*(.*)$`)
	// Pulumi names the main namespace's own bucket like this.
	ownBucketPattern = regexp.MustCompile(`^models-main-[0-9a-f]{7}$`)
)

// fromBucketURL turns gs://BUCKET/FOLDER into the folder's path in a pod, and returns any other text as it is.
func (r *resolver) fromBucketURL(llm *LLM, key, given string) string {
	parts := bucketURLPattern.FindStringSubmatch(given)
	if parts == nil {
		return given
	}
	named := strings.TrimSuffix(strings.TrimPrefix(r.config.Bucket, "gs://"), "/")
	if isOurs := parts[1] == named || named == "" && ownBucketPattern.MatchString(parts[1]); !isOurs || r.plan.Target().Kind != GKE {
		r.Fail(key, "%q is not in the main namespace's bucket, the only one that the model can read; copy it there. pulumi stack output model_buckets gives its name", given)
	}
	llm.NamedBuckets = append(llm.NamedBuckets, parts[1])
	return ModelsMountPath + "/" + strings.TrimRight(parts[2], "/")
}
