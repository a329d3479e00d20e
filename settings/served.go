package settings

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"gke-gpu-platform/internal/contract"
)

// resolveServedNames works out what the gateway must know of a server: its names, and whether it takes adapters while it runs.
func (r *resolver) resolveServedNames(llm *LLM, given LLMConfig, flags vllmFlags) {
	names := append([]string{cmp.Or(flags[servedName].value, llm.Base)}, flags[servedName].more...)
	if len(llm.Names) > 0 && names[0] != llm.Names[0] {
		r.Fail(flags[servedName].key, "%s must begin with %s, the model's name in the config; add it, or remove the flag", servedName, llm.Names[0])
	}
	if modules, isGiven := flags["--lora-modules"]; isGiven {
		for _, module := range append([]string{modules.value}, modules.more...) {
			var asJSON struct{ Name string }
			_ = json.Unmarshal([]byte(module), &asJSON) // The other form is NAME=PATH.
			name, _, _ := strings.Cut(module, "=")
			names = append(names, cmp.Or(asJSON.Name, name))
		}
	}
	llm.Names = names
	if r.plan.Gateway == nil {
		return
	}

	_, hasOwnKey := flags["--api-key"]
	if r.plan.Gateway.HasKeys() && (hasOwnKey || given.Env["VLLM_API_KEY"] != "") {
		r.Fail(llm.Key, "has a key of vLLM's own, which the gateway would not send; move VLLM_API_KEY or --api-key to gateway.apiKeys")
	}
	isAboveOne := func(name string) bool { return cmp.Or(flags[name].value, "1") != "1" }
	isGiven := func(name string) bool { _, found := flags[name]; return found }
	// vLLM loads adapters at run time only with one API process. A user who has turned that on keeps its routes for themselves.
	llm.LiveAdapters = given.Image == DefaultLLMImage && given.Env["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] == "" &&
		!slices.ContainsFunc([]string{dataParallel, "--api-server-count", "-asc"}, isAboveOne) &&
		!slices.ContainsFunc([]string{"--no-enable-lora", "--config"}, isGiven)
	rank, _ := strconv.Atoi(flags["--max-lora-rank"].value)
	llm.MaxRank = cmp.Or(rank, contract.DefaultMaxRank)
}
