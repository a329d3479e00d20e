package settings

import (
	"slices"

	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
	"gke-gpu-platform/settings/pools"
	"gke-gpu-platform/settings/workload"
)

// withReservedUnits returns a copy of the pools in which each has the GPUs that the Deployments need of it.
func withReservedUnits(given []Pool, deployments []ListedWorkload) []Pool {
	reserved := slices.Clone(given)
	for i, pool := range reserved {
		reserved[i].ReservedUnits = workload.GPUsOf(workload.OnPool(pool, deployments))
	}
	return reserved
}

// poolsWithSystem lists every node pool on GKE, the system pool first.
func (p *Plan) poolsWithSystem() []Pool {
	return append([]Pool{{Nodes: p.Google.System, Usable: pools.Usable(p.Google.System.Machine)}}, p.Pools...)
}

// checkCapacity refuses workloads that a cluster on GKE could never hold together.
func checkCapacity(r *decode.Report, plan *Plan, tunes bool) {
	if tunes {
		warnOfPoolsTooSmallToTune(r, plan)
	}
	for _, pool := range plan.poolsWithSystem() {
		workloads := workload.OnPool(pool, plan.Workloads())
		switch needed := workload.NodesNeeded(pool, workloads, plan.Storage); {
		case needed <= pool.MaxNodes:
		case pool.Name == SystemPool:
			largest := slices.MaxFunc(workloads, func(a, b ListedWorkload) int { return a.Replicas - b.Replicas })
			r.Fail(largest.Key+".replicas", "%d take %d nodes of the system pool, which grows to %d; lower it, or set %s.gpus to use a GPU pool",
				largest.Replicas, needed, pool.MaxNodes, largest.Key)
		default:
			r.Fail(pools.Key(pool.Name, "maxNodes"),
				"%d is too few for %s, which take %d nodes of %s; raise it, or lower or turn off one of them",
				pool.MaxNodes, workload.DescribeGPUUse(workloads), needed, words.Plural(pool.UnitsPerNode, "GPU"))
		}
	}
}

// warnOfPoolsTooSmallToTune refuses nothing, since a pool may be meant for other pods.
func warnOfPoolsTooSmallToTune(r *decode.Report, plan *Plan) {
	needed := trainerMinimum.Plus(plan.Storage.Sidecar)
	for _, pool := range plan.Pools {
		if pool.Machine.VCPUs > 0 && !needed.FitsIn(pools.Peak(pool.Machine)) {
			r.Warn(pools.Key(pool.Name, "machineType"),
				"%q leaves %s for pods, but a tuning run needs %s; tune on another pool, or choose a larger machine",
				pool.Machine.Name, pool.Usable, needed)
		}
	}
}

// awake returns the Deployments with those that chosen picks at their most replicas.
func (p *Plan) awake(chosen func(ListedWorkload) bool) []ListedWorkload {
	deployments := p.Deployments()
	for i, deployment := range deployments {
		if chosen(deployment) {
			deployments[i].Workload = new(*deployment.Workload)
			deployments[i].Replicas = max(deployment.Replicas, deployment.MaxReplicas)
		}
	}
	return deployments
}

func everyOne(ListedWorkload) bool { return true }

// checkRoomToWake refuses a maxReplicas that could never be reached. Models may share GPUs by taking turns, so if they only
// can't all be at their most together, it warns.
func checkRoomToWake(r *decode.Report, plan *Plan) {
	for _, llm := range plan.Models {
		if llm.MaxReplicas == 0 {
			continue
		}
		if short := plan.shortOf(plan.awake(func(w ListedWorkload) bool { return w.Key == llm.Key })); short != "" {
			r.Fail(llm.Key+".maxReplicas", "%d can't be reached: %s", llm.MaxReplicas, short)
		}
	}
	if short := plan.shortOf(plan.awake(everyOne)); short != "" && len(r.Problems) == 0 {
		r.Warn("models", "can't all have their maxReplicas at once, so one may have to wait for another to fall asleep: %s", short)
	}
}

// shortOf says what the Deployments would lack, or returns "".
func (p *Plan) shortOf(deployments []ListedWorkload) string {
	for _, pool := range p.Pools {
		if needed := workload.NodesNeeded(pool, deployments, p.Storage); pool.MaxNodes > 0 && needed > pool.MaxNodes {
			return workload.DescribeGPUUse(workload.OnPool(pool, deployments)) + " take " +
				words.Plural(needed, "node") + "; raise " + pools.Key(pool.Name, "maxNodes")
		}
	}
	if workload.GPUsOf(deployments) > p.Namespaces[0].GPUQuota {
		return workload.DescribeGPUUse(deployments) + " take " +
			words.Plural(workload.GPUsOf(deployments), "GPU") + "; raise gpuQuota"
	}
	return ""
}

// checkFallbacksHold refuses a fallback that has no room for a pool's models beside its own Deployments.
func checkFallbacksHold(r *decode.Report, plan *Plan) {
	for _, pool := range plan.Pools {
		key := pools.Key(pool.Name, "fallbackPool")
		servesHere := func(llm *LLM) bool { return llm.Pool == pool.Name }
		switch {
		case pool.Fallback.Pool == "":
			continue
		case plan.Tuning == nil:
			r.Warn(key, "has no effect while tuning.enabled is false, since the operator moves the work")
		case plan.Gateway == nil && slices.ContainsFunc(plan.Models, servesHere):
			r.Warn(key, "moves runs but no model, since the stack has no gateway")
		}
		for i, name := range pools.FallbacksOf(plan.Pools, pool.Name) {
			deployments, fallback := plan.Deployments(), pools.Named(plan.Pools, name)
			for _, llm := range plan.Models {
				if servesHere(llm) && i < len(llm.Standbys) {
					moved := llm.Standbys[i].Workload
					moved.Replicas = max(moved.Replicas, min(moved.MaxReplicas, 1))
					deployments = append(deployments, ListedWorkload{Key: llm.Key, Workload: &moved})
				}
			}
			needed := workload.NodesNeeded(*fallback, deployments, plan.Storage)
			if needed > fallback.MaxNodes && !r.Failed(pools.Key(name, "maxNodes")) {
				r.Fail(key, "pool %s can't hold what would fall back to it: %s take %s there; raise %s",
					name, workload.DescribeGPUUse(workload.OnPool(*fallback, deployments)),
					words.Plural(needed, "node"), pools.Key(name, "maxNodes"))
			}
		}
	}
}
