package settings

import (
	"slices"
	"strings"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
)

func (r *resolver) resolveFallbacks() {
	for i := range r.plan.Pools {
		pool := &r.plan.Pools[i]
		given, key := r.config.pool(pool.Name), poolKey(pool.Name, "fallbackPool")
		switch {
		case given.FallbackPool == "" && r.GivenKeys[poolKey(pool.Name, "fallbackSeconds")]:
			r.Warn(poolKey(pool.Name, "fallbackSeconds"), "has no effect without %s", key)
		case given.FallbackPool == "" || r.findPool(key, given.FallbackPool) == nil:
		case given.FallbackPool == pool.Name || slices.Contains(r.plan.fallbacksOf(given.FallbackPool), pool.Name):
			cycle := slices.Concat([]string{pool.Name, given.FallbackPool}, r.plan.fallbacksOf(given.FallbackPool))
			r.Fail(key, "would make a cycle, %s; remove one of these fallbacks. Work goes back to its own pool by itself", strings.Join(cycle[:slices.Index(cycle[1:], pool.Name)+2], " → "))
		default:
			pool.Fallback = contract.Fallback{Pool: given.FallbackPool, Seconds: given.FallbackSeconds}
		}
	}
}

// fallbacksOf lists the pools that a pool's work goes to, one after the other.
func (p *Plan) fallbacksOf(name string) (names []string) {
	for pool := p.pool(name); pool != nil && pool.Fallback.Pool != ""; pool = p.pool(pool.Fallback.Pool) {
		names = append(names, pool.Fallback.Pool)
	}
	return names
}

// standbys resolves a model again for each fallback of its pool, since its size and its arguments follow from the GPU.
// named has only the fields that the model had before it was resolved.
func (r *resolver) standbys(given LLMConfig, named LLM) (standbys []*LLM) {
	if r.plan.Gateway == nil || len(r.Problems) > 0 {
		return nil
	}
	from := given.Pool
	for _, pool := range r.plan.fallbacksOf(from) {
		key := poolKey(from, "fallbackPool")
		trial := &resolver{Report: &decode.Report{SecretKeys: r.SecretKeys, GivenKeys: r.GivenKeys}, config: r.config, target: r.target, plan: r.plan}
		given.Pool, from = pool, pool
		standby := given.resolveOnPool(trial, new(named))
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

// checkFallbacksHold refuses a fallback that has no room for a pool's models beside its own Deployments.
func (r *resolver) checkFallbacksHold() {
	for _, pool := range r.plan.Pools {
		key := poolKey(pool.Name, "fallbackPool")
		servesHere := func(llm *LLM) bool { return llm.Pool == pool.Name }
		switch {
		case pool.Fallback.Pool == "":
			continue
		case r.plan.Tuning == nil:
			r.Warn(key, "has no effect while tuning.enabled is false, since the operator moves the work")
		case r.plan.Gateway == nil && slices.ContainsFunc(r.plan.Models, servesHere):
			r.Warn(key, "moves runs but no model, since the stack has no gateway")
		}
		for i, name := range r.plan.fallbacksOf(pool.Name) {
			deployments, fallback := r.plan.Deployments(), r.plan.pool(name)
			for _, llm := range r.plan.Models {
				if servesHere(llm) && i < len(llm.Standbys) {
					moved := llm.Standbys[i].Workload
					moved.Replicas = max(moved.Replicas, min(moved.MaxReplicas, 1))
					deployments = append(deployments, ListedWorkload{Key: llm.Key, Workload: &moved})
				}
			}
			if needed := r.plan.nodesNeeded(*fallback, slices.Clone(deployments)); needed > fallback.MaxNodes && !r.Failed(poolKey(name, "maxNodes")) {
				r.Fail(key, "pool %s can't hold what would fall back to it: %s take %s there; raise %s",
					name, describeGPUUse(onPool(*fallback, deployments)), words.Plural(needed, "node"), poolKey(name, "maxNodes"))
			}
		}
	}
}
