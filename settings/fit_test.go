package settings_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/hub"
	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func llamaShaped(parameters float64, layers, heads, kvHeads int, more string) hub.Model {
	return hub.Model{Parameters: map[string]float64{"BF16": parameters}, Config: fmt.Appendf(nil,
		`{"model_type": "llama", "num_hidden_layers": %d, "num_attention_heads": %d, "num_key_value_heads": %d, "hidden_size": %d,
		  "vocab_size": 128256, "tie_word_embeddings": false, "max_position_embeddings": 131072 %s}`, layers, heads, kvHeads, heads*128, more)}
}

// The first two have the sizes of Llama 3.1.
var onTheHub = map[string]hub.Model{
	"8b":        llamaShaped(8.03e9, 32, 32, 8, ""),
	"70b":       llamaShaped(70.55e9, 80, 64, 8, ""),
	"11b":       llamaShaped(11e9, 32, 32, 8, ""),
	"9-heads":   llamaShaped(0.135e9, 30, 9, 3, ""),
	"3-kv":      llamaShaped(1e9, 30, 12, 3, ""),
	"70b-awq":   llamaShaped(70.55e9, 80, 64, 8, `, "quantization_config": {"bits": 4}`),
	"32b-awq":   llamaShaped(32e9, 64, 40, 8, `, "quantization_config": {"bits": 4}`),
	"8b-slides": llamaShaped(8.03e9, 32, 32, 8, `, "sliding_window": 4096`),
	"8b-odd":    llamaShaped(8.03e9, 32, 32, 8, `, "head_dim": null, "num_attention_heads": [32], "model_type": "new"`),
	"8b-f32":    {Parameters: map[string]float64{"F32": 8.03e9}},
	"70b-gated": {Parameters: map[string]float64{"BF16": 70.55e9}, Failure: "the Hub answered 401"},
	"70b-text":  {Parameters: map[string]float64{"BF16": 70.55e9}, Config: []byte(`{"text_config": {"num_attention_heads": 63}}`)},
	"unknown":   {Failure: "the Hub could not be reached"},
	"8b-scaled": llamaShaped(8.03e9, 32, 32, 8, `, "max_position_embeddings": 4096, "rope_scaling": {"type": "linear", "factor": 2}`),

	// These have the sizes of Qwen3-30B-A3B, Qwen3-32B-AWQ, gpt-oss-20b and gemma-3-4b.
	"experts":  llamaShaped(30.5e9, 48, 32, 4, `, "model_type": "qwen3_moe", "hidden_size": 2048, "head_dim": 128, "num_experts": 128, "moe_intermediate_size": 768`),
	"wide-awq": llamaShaped(32.8e9, 64, 64, 8, `, "hidden_size": 5120, "head_dim": 128, "intermediate_size": 25600, "quantization_config": {"bits": 4}`),
	"gpt-oss":  llamaShaped(21e9, 24, 64, 8, `, "model_type": "gpt_oss", "head_dim": 64, "num_local_experts": 32, "quantization_config": {}`),
	"gemma":    {Parameters: map[string]float64{"BF16": 4.3e9}, Config: []byte(`{"model_type": "gemma3", "text_config": {"model_type": "gemma3_text"}}`)},
}

func checkFit(t *testing.T, config string) (verdict, message string) {
	source := stacktest.Source(t, config)
	source.Hub = func(query hub.Query) hub.Model { return onTheHub[strings.TrimPrefix(query.ID, "org/")] }
	plan, err := settings.Resolve(source)
	if err != nil {
		return "refused", err.Error()
	} else if len(plan.Warnings) > 0 {
		return "warned", strings.Join(plan.Warnings, "\n")
	}
	return "passed", ""
}

func TestAModelIsRefusedOnlyIfItCertainlyCantFit(t *testing.T) {
	for _, c := range [][4]string{
		{"", "8b", "passed", ""},
		{"", "8b-f32", "passed", ""},
		{"", "8b-odd", "passed", ""},
		{"", "32b-awq", "passed", ""},
		{"", "70b, checkFit: false", "passed", ""},
		{"gpuCount: 8", "70b, gpus: 8", "passed", ""},
		{"gpuCount: 8", "70b, gpus: 8, args: [-pp=8]", "passed", ""},
		{"gpuCount: 4", "9-heads, gpus: 4, args: [-pp=4]", "passed", ""},
		{"", "8b, args: [--max-model-len=64K, --kv-cache-dtype=fp8]", "warned", "may not fit"},
		{"", "70b", "refused", "needs at least 132.7 GiB on each GPU for its weights and a request of 4096 tokens, and vLLM gets 22.1 GiB of L4 × 1"},
		{"", "70b-gated", "refused", "needs at least"},
		{"", "8b, args: [--max-model-len, 128K]", "refused", "a request of 131072 tokens"},
		{"", "8b, args: [--dtype=float32]", "refused", "needs at least"},
		{"", "8b, args: [--gpu-memory-utilization=0.5]", "refused", "gets 12.0 GiB"},
		{"timeSharing: 2", "8b", "refused", "gets 10.8 GiB"},
		{"gpuType: a100\nmigPartition: 1g.5gb", "8b", "refused", "gets 4.6 GiB"},
		{"gpuCount: 2", "9-heads, gpus: 2", "refused", "its 9 attention heads don't divide among 2 GPUs"},
		{"gpuCount: 2", "3-kv, gpus: 2", "refused", "its 3 key-value heads"},
		{"gpuCount: 2", "70b-text, gpus: 2", "refused", "its 63 attention heads"},
		{stacktest.Existing("") + "gpuPod: {enabled: false}", "9-heads, gpus: 2", "refused", "they do among 1 GPU"},
		{"", "11b", "warned", "may not fit"},
		{"", "70b-awq", "warned", "may not fit"},
		{"", "8b-slides, args: [--max-model-len=128K]", "warned", "may not fit"},
		{"", "70b, args: [--cpu-offload-gb=130]", "warned", "needs at least"},
		{"", "70b, args: [--quantization=bitsandbytes]", "warned", "needs at least"},
		{"", "70b, image: own", "warned", "needs at least"},
		{"paused: true", "70b", "warned", "needs at least"},
		{"gpuCount: 4", "experts, gpus: 4", "passed", ""},
		{"gpuCount: 4", "experts, gpus: 4, args: [--lora-target-modules, experts]", "warned", "Room for adapters is 10.0 GiB"},
		{"gpuCount: 4", "experts, gpus: 4, args: [--enable-lora, --lora-target-modules, experts]", "refused", "needs at least 24.3 GiB"},
		{"", "wide-awq", "warned", "--no-enable-lora in llm.args"},
		{"", "wide-awq, args: [--no-enable-lora]", "passed", ""},
		{"", "gemma", "passed", ""},
		{"gpuType: t4", "gemma", "warned", "runs this model in 32 bits"},
		{"gpuType: t4", "gpt-oss", "refused", "compute capability of 8.0 or more; it would fit with gpuType nvidia-l4"},
		{"", "8b-scaled, args: [--max-model-len=8K]", "passed", ""},
		{"", "8b-scaled, args: [--max-model-len=8193]", "refused", "takes 8192 tokens at most"},
		{"", "8b-scaled, args: [--max-model-len=8193], env: {VLLM_ALLOW_LONG_MAX_MODEL_LEN: '1'}", "passed", ""},
		{"", "unknown", "warned", "is not known to fit its GPUs, since the Hub could not be reached"},
	} {
		verdict, message := checkFit(t, c[0]+"\nllm: {model: org/"+c[1]+"}")
		assert.Equal(t, c[2], verdict, "%s: %s", c, message)
		assert.Contains(t, message, c[3], c)
	}
}

func TestTheGPUsThatARefusalNamesDoFit(t *testing.T) {
	for _, model := range []string{"org/70b", "org/11b", "org/70b-awq"} {
		_, message := checkFit(t, "models: {big: {minReplicas: 0, model: "+model+"}}")
		advice := regexp.MustCompile(`gpuType (\S+), gpuCount (\d+) and models.big.gpus (\d+)`).FindStringSubmatch(message)
		require.NotNil(t, advice, message)
		_, message = checkFit(t, fmt.Sprintf("gcp:region: us-central1\ngpuType: %s\ngpuCount: %s\nmodels: {big: {minReplicas: 0, model: %s, gpus: %s}}", advice[1], advice[2], model, advice[3]))
		assert.NotContains(t, message, "models.big", advice[0])
		assert.NotContains(t, message, "problem", advice[0])
	}
}
