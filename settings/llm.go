package settings

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	modelIDPattern = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)?$`)
	// An id as a browser's address bar or a copy of it gives it.
	hubAddressPattern  = regexp.MustCompile(`^(?i:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|hf://)([^?#]*?)(?:/tree/main)?/*(?:[?#].*)?$`)
	adapterNamePattern = regexp.MustCompile(`^\w[\w./-]{0,127}$`)
)

func (r *resolver) resolveLLM(given llmConfig) {
	llm := &LLM{Adapters: map[string]string{}}
	model := r.modelLocation(given.Model)
	for _, name := range slices.Sorted(maps.Keys(given.Adapters)) {
		key := "llm.adapters." + name
		if !adapterNamePattern.MatchString(name) || name == given.Model || name == model {
			r.fail(key, "%q cannot name an adapter; use letters, digits, dots and hyphens, and not the model's own name", name)
		}
		llm.Adapters[name] = r.volumePath(key, given.Adapters[name])
	}
	// A ReadWriteOnce volume ties its pods to one node, so it is mounted only when it is needed.
	needsVolume := path.IsAbs(model) || len(llm.Adapters) > 0
	llm.MountsModels = needsVolume || r.plan.Storage.AccessMode == ReadWriteMany
	if needsVolume && r.plan.Storage.AccessMode != ReadWriteMany && given.Replicas > 1 {
		r.warn("llm.replicas", "all %d must fit on one node, since they share a ReadWriteOnce volume", given.Replicas)
	}

	if given.GPUs == 0 {
		r.fail("llm.gpus", "0 leaves the LLM server without a GPU; use 1 or more, or set llm.enabled to false")
		return
	}
	if pool, placed := r.placeDeployment("llm", given.deploymentConfig, &llm.Workload, llmLeast); placed {
		r.resolveServerArgs(llm, given, model, pool)
		r.plan.LLM = llm
	}
}

// modelLocation is a Hugging Face id, or a folder in the pod.
func (r *resolver) modelLocation(model string) string {
	id := strings.TrimRight(model, "/")
	switch address := hubAddressPattern.FindStringSubmatch(model); {
	case address != nil && modelIDPattern.MatchString(address[1]):
		return address[1]
	case address != nil:
		r.fail("llm.model", "%q is not a model's own page; give its id, such as %s, and a branch as --revision=NAME in llm.args", model, DefaultModel)
		return model
	// One name and a slash, as in my-model/, is a folder.
	case modelIDPattern.MatchString(id) && !strings.HasPrefix(model, "runs/") && (id == model || strings.Contains(id, "/")):
		return id
	case strings.Contains(model, "/") && !strings.Contains(model, "://"):
		return r.volumePath("llm.model", model)
	}
	r.fail("llm.model", "%q is neither a Hugging Face id such as %s nor a path such as %s/my-model", model, DefaultModel, ModelsMountPath)
	return model
}

// volumePath takes a path on the volume, with or without the mount point.
func (r *resolver) volumePath(key, given string) string {
	inPod := path.Clean(given)
	if !path.IsAbs(inPod) {
		inPod = path.Join(ModelsMountPath, inPod)
	}
	if !strings.HasPrefix(inPod, ModelsMountPath+"/") || strings.Contains(given, "://") {
		r.fail(key, "%q is not a folder on the models volume; write it as a run's status.output does: runs/NAME-UID/model", given)
	}
	return inPod
}
