package settings

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	modelIDPattern     = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)?$`)
	adapterNamePattern = regexp.MustCompile(`^\w[\w./-]{0,127}$`)
)

// The first with bfloat16.
const ampereCapability = 8.0

func (r *resolver) resolveLLM(given llmConfig) {
	llm := &LLM{Adapters: map[string]string{}}
	model := r.modelLocation(given.Model)
	for _, name := range slices.Sorted(maps.Keys(given.Adapters)) {
		key := "llm.adapters." + name
		if !adapterNamePattern.MatchString(name) || name == given.Model {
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
		llm.Args = vllmArgs(given, model, pool)
		r.plan.LLM = llm
	}
}

// vllmArgs adds what the pool calls for, unless the user's own arguments set it.
func vllmArgs(given llmConfig, model string, pool *Pool) []string {
	args := []string{model}
	add := func(flag, value string) {
		isFlag := func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return strings.ReplaceAll(name, "_", "-") == flag
		}
		if !slices.ContainsFunc(given.Args, isFlag) {
			args = append(args, flag+"="+value)
		}
	}
	if path.IsAbs(model) {
		add("--served-model-name", given.Model)
	}
	if given.GPUs > 1 {
		add("--tensor-parallel-size", strconv.Itoa(given.GPUs))
	}
	if capability := pool.GPU.ComputeCapability; capability > 0 && capability < ampereCapability {
		add("--dtype", "half")
	}
	if pool.TimeSharing > 0 {
		// Time-sharing does not divide memory, and vLLM would take nine tenths of it.
		add("--gpu-memory-utilization", fmt.Sprintf("%.3f", 0.9/float64(pool.TimeSharing)))
	}
	if given.Image == DefaultLLMImage {
		// Otherwise it exits when the model's full context does not fit. Older releases lack this value.
		add("--max-model-len", "auto")
	}
	return append(args, given.Args...)
}

// modelLocation is a Hugging Face id as it is, or a folder in the pod.
func (r *resolver) modelLocation(model string) string {
	switch {
	case modelIDPattern.MatchString(model) && !strings.HasPrefix(model, "runs/"):
		return model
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
