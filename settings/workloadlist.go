package settings

import "slices"

// Workloads lists every workload that is on. Sizing, quota, cost, pausing and the operator's reservation read only this list.
func (p *Plan) Workloads() (workloads []ListedWorkload) {
	for _, model := range p.Models {
		workloads = append(workloads, ListedWorkload{Key: model.Key, Workload: &model.Workload, Details: model})
	}
	if p.RL != nil {
		workloads = append(workloads, ListedWorkload{Key: "rl", Workload: &p.RL.Workload})
	}
	workloads = append(workloads, p.Others...)
	// The GPU Pod is last, so that an update which moves GPUs to it takes them from the Deployments first.
	if p.GPUPod != nil {
		workloads = append(workloads, ListedWorkload{Key: "gpuPod", Workload: p.GPUPod})
	}
	return workloads
}

// Deployments lists the workloads that hold their GPUs for as long as the stack runs.
func (p *Plan) Deployments() []ListedWorkload { return slices.DeleteFunc(p.Workloads(), runsOnce) }

func runsOnce(workload ListedWorkload) bool { return workload.RunsOnce }

// pause takes away everything that would keep a GPU node alive.
func (p *Plan) pause() {
	for i := range p.Pools {
		p.Pools[i].MinNodes, p.Pools[i].InitialNodesPerZone = 0, 0
	}
	for _, workload := range p.Workloads() {
		workload.Replicas, workload.MaxReplicas = 0, 0
	}
	// A bare pod can't be scaled to zero, so it is left out.
	p.GPUPod, p.Others = nil, slices.DeleteFunc(p.Others, runsOnce)
}
