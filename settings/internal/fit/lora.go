package fit

import "cmp"

// LoRA is the room that vLLM keeps for adapters, whether or not it has any.
type LoRA struct {
	Slots, Rank int
	// Without AllLayers, the launcher leaves a mixture of experts room for its attention layers alone.
	AllLayers bool
	// IsOptional says that the server does without the room if it can't start with it.
	IsOptional bool
}

// loraValues counts the numbers in all slots on one GPU. Each layer has two matrices, of which one is split among the GPUs.
func (m Model) loraValues(s Setup) float64 {
	if m.Heads == 0 {
		return 0
	}
	hidden, gpus, headSize := float64(m.Hidden), float64(s.Tensor), cmp.Or(m.HeadSize, m.Hidden/m.Heads)
	width := 4*hidden + float64(2*headSize*(m.Heads+cmp.Or(m.KVHeads, m.Heads)))/gpus
	switch experts := cmp.Or(m.Experts, m.LocalExperts, m.RoutedExperts, m.MoEExperts); {
	case experts <= 1:
		width += 3 * (hidden + float64(m.Intermediate)/gpus)
	case s.LoRA.AllLayers:
		width += float64(experts) * 3 * (hidden + float64(cmp.Or(m.ExpertWidth, m.Intermediate))/gpus)
	}
	return float64(m.Layers*s.LoRA.Rank*s.LoRA.Slots) * width
}
