// Package fit works out whether vLLM can load a model on some GPUs. Its rules follow vLLM 0.30's source.
package fit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"gke-gpu-platform/internal/hub"
)

const (
	gib = 1 << 30
	// Activations and CUDA graphs take from 1 to 3 GiB of each GPU.
	overheadGiB = 2
	// A card has less memory than its name says. An L4's 24 GB are 22.5 GiB.
	usableShare = 0.93
	// Bfloat16Capability is the compute capability of the first GPUs that have bfloat16.
	Bfloat16Capability = 8.0
)

// Setup is how a model is served.
type Setup struct {
	Tensor, Pipeline int     // the parallel sizes
	BudgetGiB        float64 // what vLLM may take of each GPU, going by the card's name; 0 if unknown
	Tokens           int     // of one request
	Capability       float64 // the GPU's compute capability; 0 if unknown
	Float32, FP8KV   bool
	ChoosesType      bool // --dtype is left to vLLM
	LoRA             LoRA
}

// Model is what counts of a model's config.json, and its size.
type Model struct {
	Layers       int   `json:"num_hidden_layers"`
	Heads        int   `json:"num_attention_heads"`
	KVHeads      int   `json:"num_key_value_heads"`
	HeadSize     int   `json:"head_dim"`
	Hidden       int   `json:"hidden_size"`
	Vocabulary   int   `json:"vocab_size"`
	Positions    int   `json:"max_position_embeddings"`
	Tied         *bool `json:"tie_word_embeddings"`
	Intermediate int   `json:"intermediate_size"`
	// Families differ in what they call the number of experts.
	Experts       int `json:"num_experts"`
	LocalExperts  int `json:"num_local_experts"`
	RoutedExperts int `json:"n_routed_experts"`
	MoEExperts    int `json:"moe_num_experts"`
	ExpertWidth   int `json:"moe_intermediate_size"`
	// These may let a request be longer than Positions.
	StatedLength   int  `json:"model_max_length"`
	RopeScaling    rope `json:"rope_scaling"`
	RopeParameters rope `json:"rope_parameters"`
	// With any of these, a model's cache is smaller than that of plain attention.
	Window     int      `json:"sliding_window"`
	UsesWindow *bool    `json:"use_sliding_window"`
	LatentRank int      `json:"kv_lora_rank"`
	LayerTypes []string `json:"layer_types"`
	Type       string   `json:"model_type"`

	Quantization *struct{ Bits float64 } `json:"quantization_config"`
	Text         json.RawMessage         `json:"text_config"`

	parameters float64
	types      map[string]float64
}

// Read makes a Model of the Hub's answer. A field that is missing, or of an unusual type, stays zero and is then not checked.
func Read(answer hub.Model) Model {
	m := Model{types: answer.Parameters}
	_ = json.Unmarshal(answer.Config, &m)
	_ = json.Unmarshal(slices.Clone(m.Text), &m)
	for _, count := range answer.Parameters {
		m.parameters += count
	}
	return m
}

// plainModels are the families that are known to load every weight of their files and to cache keys and values in every
// layer. Others may skip a vision tower or a draft layer, or share their cache between layers.
var plainModels = []string{"llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "phi3", "granite", "olmo2", "gemma"}

func (m Model) isPlain() bool { return slices.Contains(plainModels, m.Type) && m.Text == nil }

// WhyHeadsDontDivide returns "" if vLLM can split the model's heads among that many GPUs.
func (m Model) WhyHeadsDontDivide(gpus int) string {
	switch {
	case m.Heads%gpus != 0:
		return fmt.Sprintf("its %d attention heads don't divide among %d GPUs", m.Heads, gpus)
	case m.isPlain() && m.KVHeads > 0 && m.KVHeads%gpus != 0 && gpus%m.KVHeads != 0:
		return fmt.Sprintf("its %d key-value heads don't divide among %d GPUs", m.KVHeads, gpus)
	}
	return ""
}

// Need is memory on each GPU, in GiB.
type Need struct {
	// Least is what the weights and one request take for certain. Likely adds all that they may take, and vLLM's own needs.
	Least, Likely float64
	// LoRA is the part of Likely that is room for adapters.
	LoRA float64
}

// Needs estimates a setup's memory.
func (m Model) Needs(s Setup) Need {
	bytesEach := 2.0
	if s.Float32 = s.Float32 || m.FallsBackToFloat32(s); s.Float32 {
		bytesEach = 4
	}
	likely, certain := m.parameters*bytesEach, m.parameters
	// The files may hold tied embeddings twice.
	if m.Tied == nil || *m.Tied {
		certain -= float64(m.Vocabulary * m.Hidden)
	}
	least := max(certain, 0) * bytesEach
	if !m.isPlain() {
		least *= 0.8
	}
	if bits := m.quantizedBits(); bits > 0 {
		// The Hub counts packed weights in more than one way, so nothing is certain.
		least, likely = 0, m.parameters*bits/8*1.1
	}

	cache := m.cacheBytes(s)
	likely = likely/float64(s.Tensor) + cache
	least /= float64(s.Tensor)
	slides := m.Window > 0 && m.Window < s.Tokens && (m.UsesWindow == nil || *m.UsesWindow)
	if least > 0 && m.isPlain() && !slides {
		least += cache
	}
	lora := m.loraValues(s) * bytesEach
	if least > 0 && m.isPlain() && !s.LoRA.IsOptional {
		least += lora
	}
	onEachGPU := func(bytes float64) float64 { return bytes / float64(s.Pipeline) / gib }
	return Need{onEachGPU(least), onEachGPU(likely+lora) + min(overheadGiB, likely/gib), onEachGPU(lora)}
}

// quantizedBits is 0 for a model whose weights are 16 or 32 bits.
func (m Model) quantizedBits() float64 {
	var eightBit, packed float64
	for name, count := range m.types {
		switch {
		case strings.HasPrefix(name, "F8") || name == "I8":
			eightBit += count
		case !slices.Contains([]string{"BF16", "F16", "F32"}, name):
			packed += count
		}
	}
	switch {
	case m.Quantization != nil && m.Quantization.Bits > 0:
		return m.Quantization.Bits
	case eightBit > max(packed, m.parameters/100):
		return 8
	case m.Quantization != nil || packed > m.parameters/100:
		return 4
	}
	return 0
}

// cacheBytes is one request's keys and values on each GPU, if every layer has them.
func (m Model) cacheBytes(s Setup) float64 {
	if m.Heads == 0 {
		return 0
	}
	layers, tokens, bytesEach := m.Layers, s.Tokens, 2.0
	if m.Positions > 0 {
		tokens = min(tokens, m.Positions)
	}
	for _, kind := range m.LayerTypes {
		if !strings.Contains(kind, "full") && !strings.Contains(kind, "sliding") {
			layers--
		}
	}
	if s.FP8KV {
		bytesEach = 1
	} else if s.Float32 {
		bytesEach = 4
	}
	perLayer := 2 * math.Max(1, float64(cmp.Or(m.KVHeads, m.Heads))/float64(s.Tensor)) * float64(cmp.Or(m.HeadSize, m.Hidden/m.Heads))
	if m.LatentRank > 0 {
		perLayer = float64(m.LatentRank + 64)
	}
	return perLayer * float64(max(layers, 0)) * float64(tokens) * bytesEach
}

// Impossible reports whether the need is more than even a card with all the memory of its name has.
func (n Need) Impossible(s Setup) bool { return s.BudgetGiB > 0 && n.Least > s.BudgetGiB }

// Doubtful reports whether the need may be too much.
func (n Need) Doubtful(s Setup) bool { return s.BudgetGiB > 0 && n.Likely > s.BudgetGiB*usableShare }
