package serving

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/internal/hub"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/fit"
	"gke-gpu-platform/settings/internal/words"
	"gke-gpu-platform/settings/pools"
)

const (
	vllmDefaultRank, mostSlots, mostSlotRank = 16, 8, 256

	fitTokens           = 4096
	vllmMemoryShare     = 0.92
	officialImagePrefix = "vllm/vllm-openai:"
	memoryShareFlag     = "--gpu-memory-utilization"
)

// Flags that change what vLLM keeps on a GPU in ways that the estimate does not follow.
var unsureFlagPattern = regexp.MustCompile(`offload|quantization|^-q$|load-format|hf-overrides|hf-config-path|^--config|expert-parallel|^-ep$|context-parallel|^-dcp$|` +
	`kv-cache-memory|gpu-blocks|model-impl|runner|convert`)

// fitQuestion is a model whose size the Hub should be asked for.
type fitQuestion struct {
	key    string
	query  hub.Query
	setup  fit.Setup
	pool   *pools.Pool
	gpus   int
	unsure bool // it gets a warning at most
	// length is --max-model-len, unless that is auto or may exceed the model's own limit.
	length int
	// fallbackKey, unless empty, is the fallbackPool that would bring the model to this pool.
	fallbackKey string
}

// noteFitQuestion takes the flags as vLLM will get them, with those that the stack has added.
func (r *resolver) noteFitQuestion(llm *LLM, given LLMConfig, flags vllmFlags, pool *pools.Pool) {
	// The default model fits every GPU, so that a default stack's preview needs no network. A mirror may have other models than the Hub.
	length := tokensOf(flags["--max-model-len"].value)
	if !*given.CheckFit || path.IsAbs(llm.Base) || llm.Base == DefaultModel && length <= fitTokens || given.Env["HF_ENDPOINT"] != "" {
		return
	}
	number := func(name string, fallback float64) float64 {
		if value, err := strconv.ParseFloat(flags[name].value, 64); err == nil && value > 0 {
			return value
		}
		return fallback
	}
	q := fitQuestion{
		key: llm.Key, pool: pool, gpus: llm.GPUs, unsure: llm.VLLM == OwnImage && !strings.HasPrefix(given.Image, officialImagePrefix),
		query: hub.Query{ID: llm.Base, Revision: flags["--revision"].value, Token: cmp.Or(given.Env["HF_TOKEN"], r.config.HFToken)},
		setup: fit.Setup{
			Tensor: int(number(tensorParallel, 1)), Pipeline: int(number(pipelineParallel, 1)), Tokens: cmp.Or(length, fitTokens),
			// vLLM's share is of the whole GPU, also when that is time-shared.
			BudgetGiB:   pool.UnitMemoryGiB * float64(max(pool.TimeSharing, 1)) * number(memoryShareFlag, vllmMemoryShare),
			Float32:     slices.Contains([]string{"float", "float32"}, flags["--dtype"].value),
			FP8KV:       cmp.Or(flags["--kv-cache-dtype"].value, "auto") != "auto",
			ChoosesType: cmp.Or(flags["--dtype"].value, "auto") == "auto", Capability: pool.GPU.ComputeCapability,
			LoRA: loraRoom(llm, flags, number),
		},
	}
	if given.Env["VLLM_ALLOW_LONG_MAX_MODEL_LEN"] == "" {
		q.length = length
	}
	for name := range flags {
		q.unsure = q.unsure || unsureFlagPattern.MatchString(name) || name == dataParallel
	}
	r.fitQuestions = append(r.fitQuestions, q)
}

// loraRoom follows workloads/llm/lora_room.py, but takes the config's adapters to be of the default rank.
func loraRoom(llm *LLM, flags vllmFlags, number func(string, float64) float64) (room fit.LoRA) {
	_, isAskedFor := flags["--enable-lora"]
	_, room.AllLayers = flags["--lora-target-modules"]
	rank, slots := vllmDefaultRank, len(llm.Adapters)
	switch {
	case llm.LiveAdapters:
		rank, slots = llm.MaxRank, max(slots+1, 2)
	case slots == 0 && !isAskedFor:
		return room
	case slots == 0:
		// The launcher adds nothing then.
		slots, room.AllLayers = 1, true
	}
	room.Rank = int(number("--max-lora-rank", float64(rank)))
	room.Slots = int(number("--max-loras", float64(min(slots, mostSlots, max(mostSlotRank/room.Rank, 1)))))
	room.IsOptional = llm.LiveAdapters && len(llm.Adapters) == 0 && !isAskedFor
	return room
}

// tokensOf reads --max-model-len as vLLM does: 1k is 1000, and 1K is 1024. It returns 0 for auto.
func tokensOf(length string) int {
	unit := map[string]float64{"k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20}[length[max(len(length)-1, 0):]]
	if number, err := strconv.ParseFloat(strings.TrimRight(length, "kKmM"), 64); err == nil && number > 0 && number < 1e9 {
		return int(number * cmp.Or(unit, 1))
	}
	return 0
}

// CheckFit refuses a model that can't fit its GPUs. It asks nothing while the config has other problems.
// It asks about all models at once, so that a slow Hub costs its timeout only once.
func (s Serving) CheckFit(r *decode.Report, lookUp func(hub.Query) hub.Model, paused bool) {
	if lookUp == nil || len(r.Problems) > 0 {
		return
	}
	answers := make([]hub.Model, len(s.fitQuestions))
	var asking sync.WaitGroup
	for i, q := range s.fitQuestions {
		asking.Go(func() { answers[i] = lookUp(q.query) })
	}
	asking.Wait()
	for i, q := range s.fitQuestions {
		q.judge(r, answers[i], paused)
	}
}

func (q fitQuestion) judge(r *decode.Report, answer hub.Model, paused bool) {
	model, key, complain := fit.Read(answer), q.key+".model", r.Fail
	// A stack must always be able to pause, and a model with no replicas takes no GPU.
	if q.unsure || paused {
		complain = r.Warn
	}
	if q.fallbackKey != "" {
		key = q.fallbackKey
	}
	skip := fmt.Sprintf("To skip this check, set %s.checkFit to false", q.key)
	need := model.Needs(q.setup)
	if q.fallbackKey != "" && r.IsSecret(q.key) {
		q.query.ID = "[secret]" // The Report hides only what is secret under the message's own key.
	}
	size := func(gib float64) string {
		text := fmt.Sprintf("%.1f GiB on each GPU for its weights and a request of %d tokens, and vLLM gets %.1f GiB of %s × %d",
			gib, q.setup.Tokens, q.setup.BudgetGiB, cmp.Or(q.pool.GPU.Label, q.pool.GPU.Name), q.gpus)
		if model.FallsBackToFloat32(q.setup) {
			text += ". Without bfloat16, vLLM runs this model in 32 bits"
		}
		if !need.Impossible(q.setup) && need.LoRA >= 0.5 {
			text += fmt.Sprintf(". Room for adapters is %.1f GiB of that, which --max-lora-rank=16 or --no-enable-lora in %s.args would lower", need.LoRA, q.key)
		}
		return text
	}
	switch heads := model.WhyHeadsDontDivide(q.setup.Tensor); {
	case heads != "":
		complain(key, "%q can't be split: %s; %s. %s", q.query.ID, heads, q.advice(model), skip)
	case q.length > model.LongestContext() && model.LongestContext() > 0:
		complain(key, "%q takes %d tokens at most, so vLLM would exit on --max-model-len in %s.args; lower that, or remove it. %s", q.query.ID, model.LongestContext(), q.key, skip)
	case !model.RunsOn(q.setup):
		complain(key, "%q needs a GPU with a compute capability of %.1f or more; %s. %s", q.query.ID, fit.Bfloat16Capability, q.advice(model), skip)
	case need.Impossible(q.setup):
		complain(key, "%q needs at least %s; %s. %s", q.query.ID, size(need.Least), q.advice(model), skip)
	case need.Doubtful(q.setup):
		r.Warn(key, "%q may not fit: it needs about %s; %s. %s", q.query.ID, size(need.Likely), q.advice(model), skip)
	case answer.Failure != "" && q.fallbackKey == "":
		r.Warn(key, "%q is not known to fit its GPUs, since %s. %s", q.query.ID, answer.Failure, skip)
	}
}

// advice names the cheapest machine on which the model fits with room to spare.
func (q fitQuestion) advice(model fit.Model) string {
	if q.setup.BudgetGiB == 0 {
		gpus := q.setup.Tensor
		for model.WhyHeadsDontDivide(gpus) != "" {
			gpus--
		}
		return fmt.Sprintf("they do among %s", words.Plural(gpus, "GPU"))
	}
	advice, lowest := "no machine in the catalog holds it, so use a quantized or smaller model", math.Inf(1)
	for _, gpu := range catalog.GPUs {
		for _, machine := range gpu.Machines {
			setup := q.setup
			setup.Tensor, setup.Pipeline, setup.BudgetGiB = machine.GPUs, 1, float64(gpu.MemoryGiB)*vllmMemoryShare
			setup.Capability = gpu.ComputeCapability
			price := cmp.Or(machine.Hourly, math.MaxFloat32)
			isUsual := gpu.EndsOn == "" && gpu.ComputeCapability >= pools.CUDA13Capability && !machine.ByNameOnly &&
				machine.GPUMemoryGiB == 0
			if isUsual && price < lowest && model.RunsOn(setup) && model.WhyHeadsDontDivide(machine.GPUs) == "" && !model.Needs(setup).Doubtful(setup) {
				lowest, advice = price, fmt.Sprintf("it would fit with %s %s, %s %d and %s.gpus %[4]d",
					pools.Key(q.pool.Name, "gpuType"), gpu.Name,
					pools.Key(q.pool.Name, "gpuCount"), machine.GPUs, q.key)
			}
		}
	}
	return advice
}
