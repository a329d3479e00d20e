package settings

import (
	"cmp"
	"reflect"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/pools"
	"gke-gpu-platform/settings/workload"
)

var trainerMinimum = Resources(contract.TrainerMinimum)

// workloadSection is the config of one kind of workload. Every field of Config that has these methods is such a kind.
type workloadSection interface {
	SetDefaults()
	// Common gives the keys that all kinds have. A kind gets it by embedding WorkloadConfig.
	Common() WorkloadConfig
	// Minimum is the least CPU and memory that its container can work with.
	Minimum() Resources
}

// otherSection is a kind of workload that has no field of its own in Plan, and goes into Plan.Others.
type otherSection interface {
	// resolve checks the section, and reports whether its workload could be placed on a pool.
	resolve(r *decode.Report, cluster workload.Cluster) (listed ListedWorkload, placed bool)
}

func (c *Config) workloadSections() (sections []workloadSection) {
	for _, field := range reflect.ValueOf(c).Elem().Fields() {
		if section, isWorkload := field.Addr().Interface().(workloadSection); isWorkload {
			sections = append(sections, section)
		}
	}
	for _, model := range c.Models {
		sections = append(sections, &model)
	}
	return sections
}

func resolveOthers(r *decode.Report, config *Config, cluster workload.Cluster) (others []ListedWorkload) {
	for _, section := range config.workloadSections() {
		if other, isOther := section.(otherSection); isOther && *section.Common().Enabled {
			if listed, placed := other.resolve(r, cluster); placed {
				others = append(others, listed)
			}
		}
	}
	return others
}

// minimumsOn gives the least that each kind of pod on a pool needs, with its sidecar.
// It reads the config, since no workload has been resolved when the machines are chosen.
func (c *Config) minimumsOn(pool string, sidecar Resources) (pods []pools.PodSize) {
	for _, section := range c.workloadSections() {
		if given := section.Common(); *given.Enabled && *given.GPUs > 0 && cmp.Or(given.Pool, c.DefaultPool) == pool {
			pods = append(pods, pools.PodSize{Units: *given.GPUs, Resources: section.Minimum().Plus(sidecar)})
		}
	}
	if *c.Tuning.Enabled {
		pods = append(pods, pools.PodSize{Units: 1, Resources: trainerMinimum.Plus(sidecar)})
	}
	return pods
}
