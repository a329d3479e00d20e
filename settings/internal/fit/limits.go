package fit

import (
	"cmp"
	"slices"
	"strings"
)

// vLLM holds that these families overflow in float16.
var noFloat16 = []string{"gemma2", "gemma3", "gemma3_text", "glm4"}

func (s Setup) lacksBfloat16() bool { return s.Capability > 0 && s.Capability < Bfloat16Capability }

// FallsBackToFloat32 reports whether the weights take twice their size, because the GPU has no type of 16 bits for them.
func (m Model) FallsBackToFloat32(s Setup) bool {
	return s.ChoosesType && s.lacksBfloat16() && slices.Contains(noFloat16, m.Type)
}

// RunsOn is false for gpt-oss on a GPU that is too old for the format of its weights.
func (m Model) RunsOn(s Setup) bool { return m.Type != "gpt_oss" || !s.lacksBfloat16() }

type rope struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Factor  float64 `json:"factor"`
	// Some models have one set of these for each type of layer.
	Full *rope `json:"full_attention"`
}

// With these types of scaling, max_position_embeddings is the scaled length already.
var scaledAlready = []string{"su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling"}

// LongestContext is the highest --max-model-len that vLLM could take, or 0 if the config does not say.
func (m Model) LongestContext() int {
	if m.Positions == 0 {
		return 0
	}
	factor := 1.0
	for _, r := range []*rope{&m.RopeScaling, &m.RopeParameters, m.RopeParameters.Full} {
		if r != nil && !slices.Contains(scaledAlready, cmp.Or(r.Type, r.OldType)) && !strings.Contains(m.Type, "gemma3") {
			factor = max(factor, r.Factor)
		}
	}
	return int(float64(max(m.Positions, m.StatedLength)) * factor)
}
