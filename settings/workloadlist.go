package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

// workloadSection is the config of one kind of workload. Every field of Config that has these methods is such a kind.
type workloadSection interface {
	setDefaults()
	// common gives the keys that all kinds have. A kind gets it by embedding WorkloadConfig.
	common() WorkloadConfig
	// minimum is the least CPU and memory that its container can work with.
	minimum() Resources
	// resolve checks the section, and adds its workload to the plan unless it can't be placed on a pool.
	resolve(r *resolver)
}

func (c *Config) workloadSections() (sections []workloadSection) {
	for _, field := range reflect.ValueOf(c).Elem().Fields() {
		if section, isWorkload := field.Addr().Interface().(workloadSection); isWorkload {
			sections = append(sections, section)
		}
	}
	return append(sections, c.modelSections()...)
}

func (r *resolver) resolveWorkloads() {
	for _, section := range r.config.workloadSections() {
		if *section.common().Enabled {
			section.resolve(r)
		}
	}
	for _, deployment := range r.plan.Deployments() {
		if pool := r.plan.pool(deployment.Pool); pool != nil {
			pool.ReservedUnits += deployment.GPUs * deployment.Replicas
		}
	}
}

// ListedWorkload is an entry of Plan.Workloads.
type ListedWorkload struct {
	Key string // its section of the config, whose first part chooses the function that builds it
	*Workload
	Details any // for an entry of Plan.Models or Plan.Others, whatever else that function needs
}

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

func gpusOf(workloads []ListedWorkload) int {
	total := 0
	for _, workload := range workloads {
		total += workload.GPUs * workload.Replicas
	}
	return total
}

func describeGPUUse(workloads []ListedWorkload) string {
	var uses []string
	for _, workload := range workloads {
		if gpus := workload.GPUs * workload.Replicas; gpus > 0 {
			uses = append(uses, fmt.Sprintf("%s (%s)", workload.Key, words.Plural(gpus, "GPU")))
		}
	}
	return strings.Join(uses, " and ")
}
