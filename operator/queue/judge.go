package queue

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
)

// judge must be given runs oldest first. Once one waits for a quota or a pool, all younger runs
// that want the same wait behind it, or small ones would starve a large one.
func (l *ledger) judge(run *v1.ModelTuning) Verdict {
	if reason, message := l.neverFits(run); reason != "" {
		if fitted(run) {
			// The stack shrank under it, perhaps for one update. Failing would lose its place and strand its checkpoints.
			return Verdict{v1.Queued, reason, message + " The stack had room for the run before, so it waits for the stack to change."}
		}
		return Verdict{v1.Failed, reason, message}
	}
	if run.Spec.GPUs == 0 {
		return admitted
	}
	if message := l.blockedByDeployments(run); message != "" {
		return Verdict{v1.Queued, v1.ReasonReservedByDeployments, message}
	}

	need, wanted := run.Spec.TotalGPUs(), l.holdingOf(run)
	q, p, definition := l.quotas[run.Namespace], l.pools[run.Spec.Pool], l.platform.Pools[run.Spec.Pool]
	if q.waiting > 0 || need > q.limit-q.used {
		return q.join(run, v1.ReasonWaitingForQuota, "the quota", q.limit)
	}
	if p.waiting > 0 || !p.nodes.fit(wanted.footprint, wanted.pods) {
		q.take(holder{run.Namespace, "older runs that wait for a pool"}, need)
		return p.join(run, v1.ReasonWaitingForPool, "pool "+run.Spec.Pool, definition.MaxNodes*definition.UnitsPerNode)
	}
	l.take(wanted)
	return admitted
}

// fitted also knows the runs that were queued or started before the status had a field for it.
func fitted(run *v1.ModelTuning) bool {
	return run.Status.Fitted || run.Status.Attempts > 0 || run.Status.State == v1.Queued
}

func (l *ledger) neverFits(run *v1.ModelTuning) (reason, message string) {
	if run.Spec.Nodes > 1 && l.unsharedClaims[run.Namespace] {
		return v1.ReasonVolumeNotShared, fmt.Sprintf("nodes is %d, but claim %s is not ReadWriteMany: a ReadWriteOnce volume serves one node. "+
			"Use nodes: 1, or a storage class that can be shared.", run.Spec.Nodes, platform.ClaimName)
	}
	if reason, message := ExceedsPool(l.platform, &run.Spec); reason != "" {
		return reason, message
	}
	if need, limit := run.Spec.TotalGPUs(), l.quotas[run.Namespace].limit; need > limit {
		return v1.ReasonExceedsQuota, fmt.Sprintf("Needs %s, but the quota of namespace %s is %d. Ask for fewer, or raise gpuQuota.",
			gpuCount(need), run.Namespace, limit)
	}
	return "", ""
}

// ExceedsPool says why the run's pool could not hold it even if empty; reason is "" if it could.
func ExceedsPool(p *platform.Platform, spec *v1.Spec) (reason, message string) {
	pool, known := p.Pools[spec.Pool]
	gpus := int(spec.GPUs)
	switch {
	case gpus == 0:
		return "", ""
	case !known:
		return v1.ReasonUnknownPool, fmt.Sprintf("The stack has no pool %q. Use one of: %s.",
			spec.Pool, strings.Join(slices.Sorted(maps.Keys(p.Pools)), ", "))
	case pool.MaxUnitsPerPod > 0 && gpus > pool.MaxUnitsPerPod:
		return v1.ReasonExceedsNode, fmt.Sprintf("gpus is %d, but a pod in pool %s can have at most %d. Spread the run with nodes, or use a pool with a larger gpuCount.",
			gpus, spec.Pool, pool.MaxUnitsPerPod)
	case !emptyNodes(pool).fit(p.Footprint(pool, gpus), int(spec.Nodes)):
		return v1.ReasonExceedsPool, fmt.Sprintf("Needs %d nodes with %s each, but pool %s grows to %d with %d each. Ask for fewer, or raise maxNodes.",
			spec.Nodes, gpuCount(gpus), spec.Pool, pool.MaxNodes, pool.UnitsPerNode)
	}
	return "", ""
}

// blockedByDeployments finds a run that would not fit even if all other runs ended. It waits
// outside the line, since it could hold that up for ever.
func (l *ledger) blockedByDeployments(run *v1.ModelTuning) string {
	const format = "Needs %s; %s has %d, and " + deployments + " keep %d. Raise %s, or scale the Deployments down in the stack's config. Younger runs may go first."
	need, limit, reserved := run.Spec.TotalGPUs(), l.quotas[run.Namespace].limit, l.platform.Namespaces[run.Namespace].ReservedGPUs
	if need > limit-reserved {
		return fmt.Sprintf(format, gpuCount(need), "the quota", limit, reserved, "gpuQuota")
	}
	pool, wanted := l.platform.Pools[run.Spec.Pool], l.holdingOf(run)
	free := emptyNodes(pool)
	for _, gpus := range l.platform.Replicas(run.Spec.Pool) {
		free.place(gpus, 1)
	}
	if !free.fit(wanted.footprint, wanted.pods) {
		return fmt.Sprintf(format, gpuCount(need), "pool "+run.Spec.Pool, pool.MaxNodes*pool.UnitsPerNode, pool.ReservedGPUs, "maxNodes")
	}
	return ""
}
