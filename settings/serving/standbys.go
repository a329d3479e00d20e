package serving

import (
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/pools"
)

// standbys resolves a model again for each fallback of its pool, since its size and its arguments follow from the GPU.
// named has only the fields that the model had before it was resolved.
func (r *resolver) standbys(given LLMConfig, named LLM) (standbys []*LLM) {
	if r.Gateway == nil || len(r.Problems) > 0 {
		return nil
	}
	from := given.Pool
	for _, pool := range pools.FallbacksOf(r.Cluster.Pools.All, from) {
		key := pools.Key(from, "fallbackPool")
		report := &decode.Report{SecretKeys: r.SecretKeys, GivenKeys: r.GivenKeys}
		trial := &resolver{Report: report, Inputs: r.Inputs, config: r.config, Serving: Serving{Gateway: r.Gateway}}
		given.Pool, from = pool, pool
		standby := trial.resolveOnPool(given, new(named))
		if len(trial.Problems) > 0 {
			r.Fail(key, "pool %s can't hold %s, which would fall back to it. %s: %s", pool, named.Key, trial.Problems[0].Key, trial.Problems[0].Message)
		}
		if standby == nil {
			return nil
		}
		for _, question := range trial.fitQuestions {
			question.fallbackKey = key
			r.fitQuestions = append(r.fitQuestions, question)
		}
		standbys = append(standbys, standby)
	}
	return standbys
}
