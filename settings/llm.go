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
	// A model's Hugging Face URL, as copied from a browser. The first group is the model's id.
	hubAddressPattern  = regexp.MustCompile(`^(?i:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|hf://)([^?#]*?)(?:/tree/main)?/*(?:[?#].*)?$`)
	adapterNamePattern = regexp.MustCompile(`^\w[\w./-]{0,127}$`)
)

// What the LLM serves, and with which image, unless the config says otherwise.
const (
	DefaultModel    = "Qwen/Qwen3-0.6B"
	DefaultLLMImage = "vllm/vllm-openai:v0.30.0"
)

// LLMConfig is the section llm.
type LLMConfig struct {
	DeploymentConfig
	Model    string            `key:"model" secret:"kept"`
	Args     []string          `key:"args" as:"verbatim" secret:"kept"`
	Adapters map[string]string `key:"adapters" secret:"kept"`
}

// LLM is the language model server.
type LLM struct {
	Workload
	Adapters        map[string]string // from the name that clients use to the adapter's folder in the pod
	ShutdownSeconds int               // how long the server goes on with its requests after SIGTERM
}

func (c *LLMConfig) setDefaults() {
	c.Enabled, c.Image, c.GPUs, c.Pool, c.Replicas, c.Model = new(true), DefaultLLMImage, new(1), MainPool, new(1), DefaultModel
}

func (*LLMConfig) minimum() Resources { return Resources{MilliCPU: 1000, MemoryMiB: 8192} }

func (c *LLMConfig) resolve(r *resolver) {
	llm := &LLM{Adapters: map[string]string{}}
	model := r.modelLocation(c.Model)
	for _, name := range slices.Sorted(maps.Keys(c.Adapters)) {
		key := "llm.adapters." + name
		if !adapterNamePattern.MatchString(name) || name == c.Model || name == model {
			r.Fail(key, "%q cannot name an adapter; use letters, digits, dots and hyphens, and not the model's own name", name)
		}
		llm.Adapters[name] = r.volumePath(key, c.Adapters[name])
	}
	// A ReadWriteOnce volume ties its pods to one node, so it is mounted only when it is needed.
	needsVolume := path.IsAbs(model) || len(llm.Adapters) > 0
	llm.MountsModels = needsVolume || r.plan.Storage.AccessMode == ReadWriteMany
	if needsVolume && r.plan.Storage.AccessMode != ReadWriteMany && *c.Replicas > 1 {
		r.Warn("llm.replicas", "all %d must fit on one node, since they share a ReadWriteOnce volume", *c.Replicas)
	}

	if *c.GPUs == 0 {
		r.Fail("llm.gpus", "0 leaves the LLM server without a GPU; use 1 or more, or set llm.enabled to false")
		return
	}
	if pool, placed := r.placeDeployment("llm", c.DeploymentConfig, &llm.Workload, c.minimum()); placed {
		r.resolveServerArgs(llm, *c, model, pool)
		r.plan.LLM = llm
	}
}

// modelLocation turns llm.model into what vLLM loads: a Hugging Face id, or a folder in the pod.
func (r *resolver) modelLocation(model string) string {
	id := strings.TrimRight(model, "/")
	switch address := hubAddressPattern.FindStringSubmatch(model); {
	case address != nil && modelIDPattern.MatchString(address[1]):
		return address[1]
	case address != nil:
		r.Fail("llm.model", "%q is not a model's own page; give its id, such as %s, and a branch as --revision=NAME in llm.args", model, DefaultModel)
		return model
	// One name and a slash, as in my-model/, is a folder.
	case modelIDPattern.MatchString(id) && !strings.HasPrefix(model, "runs/") && (id == model || strings.Contains(id, "/")):
		return id
	case strings.Contains(model, "/") && !strings.Contains(model, "://"):
		return r.volumePath("llm.model", model)
	}
	r.Fail("llm.model", "%q is neither a Hugging Face id such as %s nor a path such as %s/my-model", model, DefaultModel, ModelsMountPath)
	return model
}

// volumePath turns a path on the models volume, given with or without the mount point, into the path in the pod.
func (r *resolver) volumePath(key, given string) string {
	inPod := path.Clean(given)
	if !path.IsAbs(inPod) {
		inPod = path.Join(ModelsMountPath, inPod)
	}
	if !strings.HasPrefix(inPod, ModelsMountPath+"/") || strings.Contains(given, "://") {
		r.Fail(key, "%q is not a folder on the models volume; write it as a run's status.output does: runs/NAME-UID/model", given)
	}
	return inPod
}
