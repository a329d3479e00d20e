package serving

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
			name, source := readLoRAModule(module)
			names = append(names, name)
			// vLLM exits if it can't read an adapter, at its start or at any time later. Its image has none.
			if isOnHub := modelIDPattern.MatchString(source) && strings.Contains(source, "/") && !strings.HasPrefix(source, "runs/"); llm.VLLM != OwnImage && !isOnHub {
				r.Fail(modules.key, "--lora-modules has %q, which is not NAME=ID of an adapter on Hugging Face; give an adapter on the volume as %s.adapters.NAME", module, llm.Key)
			}
		}
	}
	llm.Names = names
	rank, _ := strconv.Atoi(flags["--max-lora-rank"].value)
	llm.MaxRank = cmp.Or(rank, contract.DefaultMaxRank)
	if r.Gateway != nil {
		r.resolveLiveAdapters(llm, given, flags)
	}
	_, hasLoRA := flags["--enable-lora"]
	if modules, isGiven := flags["--lora-modules"]; isGiven && llm.VLLM != OwnImage && !hasLoRA && !llm.LiveAdapters && len(llm.Adapters) == 0 {
		r.Fail(modules.key, "vLLM exits on --lora-modules without --enable-lora; add that")
	}
}

// readLoRAModule reads a value of --lora-modules, which is JSON or NAME=PATH.
func readLoRAModule(module string) (name, source string) {
	var asJSON struct{ Name, Path string }
	if json.Unmarshal([]byte(module), &asJSON) == nil {
		return asJSON.Name, asJSON.Path
	}
	name, source, _ = strings.Cut(module, "=")
	return name, source
}

func (r *resolver) resolveLiveAdapters(llm *LLM, given LLMConfig, flags vllmFlags) {
	_, hasOwnKey := flags["--api-key"]
	if r.Gateway.HasKeys() && (hasOwnKey || given.Env["VLLM_API_KEY"] != "") {
		r.Fail(llm.Key, "has a key of vLLM's own, which the gateway would not send; move VLLM_API_KEY or --api-key to gateway.apiKeys")
	}
	isAboveOne := func(name string) bool { return cmp.Or(flags[name].value, "1") != "1" }
	isGiven := func(name string) bool { _, found := flags[name]; return found }
	// vLLM loads adapters at run time only with one API process. A user who has turned that on keeps its routes for themselves.
	llm.LiveAdapters = llm.VLLM != OwnImage && given.Env["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] == "" &&
		!slices.ContainsFunc([]string{dataParallel, "--api-server-count"}, isAboveOne) &&
		!slices.ContainsFunc([]string{"--no-enable-lora", "--config"}, isGiven)
}
