package admission

import (
	"maps"
	"slices"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/attempt"
)

// Replica is one that a served model has above its minimum. The stack reserves only the minimum, so runs may use the rest while it sleeps.
type Replica struct {
	Pool string
	GPUs int
}

// PreemptedForModel is the verdict on a started run whose GPUs a served model needs.
var PreemptedForModel = Verdict{v1.Pending, v1.ReasonPreempted, "A served model needs the GPUs. The run goes on from its last checkpoint when they are free, and no retry is used."}

// withAwakeReplicas returns a platform that reserves those replicas too.
func (c Cluster) withAwakeReplicas() *contract.Platform {
	if len(c.Awake) == 0 {
		return c.Platform
	}
	p := *c.Platform
	p.Pools, p.Namespaces, p.ReplicaGPUs = maps.Clone(p.Pools), maps.Clone(p.Namespaces), map[string][]int{}
	for name := range p.Pools {
		p.ReplicaGPUs[name] = c.Platform.Replicas(name)
	}
	main := p.Namespaces[p.MainNamespace]
	for _, replica := range c.Awake {
		main.ReservedGPUs += replica.GPUs
		if pool, known := p.Pools[replica.Pool]; known {
			pool.ReservedGPUs += replica.GPUs
			p.Pools[replica.Pool], p.ReplicaGPUs[replica.Pool] = pool, append(p.ReplicaGPUs[replica.Pool], replica.GPUs)
		}
	}
	p.Namespaces[p.MainNamespace] = main
	return &p
}

// inTheWay returns the runs that keep the quota from admitting the awake replicas.
// Package scaler sees to a full pool.
func (u *gpuUsage) inTheWay(cluster Cluster, holders []*v1.ModelTuning) []*v1.ModelTuning {
	if len(cluster.Awake) == 0 {
		return nil
	}
	main := u.platform.MainNamespace
	reserved := u.platform.Namespaces[main].ReservedGPUs
	// The pods of a run that has already given way are not counted, or another run would be stopped while they save their checkpoint.
	withoutPod, excess := reserved, reserved-u.quotas[main].limit
	for i := range cluster.Pods {
		switch pod := &cluster.Pods[i]; {
		case pod.Namespace != main || pod.DeletionTimestamp != nil || !attempt.Live(pod, cluster.Now) || pod.Labels[contract.RunLabel] != "":
		case pod.Labels[contract.ReservedLabel] != "":
			withoutPod -= kube.GPUsOf(pod)
		case pod.Labels[contract.AppLabel] != contract.GPUPodApp && !isStandby(pod): // The quota leaves those out.
			excess += kube.GPUsOf(pod)
		}
	}
	holders = slices.DeleteFunc(slices.Clone(holders), func(run *v1.ModelTuning) bool { return run.Namespace != main || run.Spec.GPUs == 0 })
	if withoutPod <= 0 {
		return nil
	}
	for _, run := range holders {
		excess += run.Spec.TotalGPUs()
	}
	smallest := max(slices.MinFunc(cluster.Awake, func(a, b Replica) int { return a.GPUs - b.GPUs }).GPUs, 1)
	// Where there is no room for every replica, runs go only for the sake of whole ones.
	replicasLeftOut := func(going []*v1.ModelTuning) int {
		lacking := excess
		for _, run := range going {
			lacking -= run.Spec.TotalGPUs()
		}
		return (min(max(lacking, 0), withoutPod) + smallest - 1) / smallest
	}
	fewest := replicasLeftOut(holders)
	return Victims(holders, EvictionOrderOfRun, func(going []*v1.ModelTuning) bool { return replicasLeftOut(going) <= fewest })
}
