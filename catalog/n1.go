package catalog

import "fmt"

// n1Limit is the most vCPUs that an N1 machine may have with so many GPUs attached.
// The memory limit follows from it: 6.5 GiB a vCPU, which is what highmem has.
type n1Limit struct{ gpus, vCPUs int }

// n1Machines lists the N1 shapes that a GPU can be attached to.
func n1Machines(gpuHourly float64, limits ...n1Limit) []Machine {
	families := []struct {
		name       string
		gibPerVCPU float64
	}{{"standard", 3.75}, {"highmem", 6.5}, {"highcpu", 0.9}}

	var machines []Machine
	for _, limit := range limits {
		for _, vCPUs := range []int{1, 2, 4, 8, 16, 32, 64, 96} {
			for _, family := range families {
				if vCPUs > limit.vCPUs || vCPUs == 1 && family.name != "standard" {
					continue
				}
				memory := family.gibPerVCPU * float64(vCPUs)
				machines = append(machines, Machine{
					Name:       fmt.Sprintf("n1-%s-%d", family.name, vCPUs),
					GPUs:       limit.gpus,
					VCPUs:      vCPUs,
					MemoryGiB:  memory,
					Hourly:     n1VCPUHourly*float64(vCPUs) + n1GiBHourly*memory + gpuHourly*float64(limit.gpus),
					ByNameOnly: family.name != "standard" || vCPUs < 4,
				})
			}
		}
	}
	return machines
}
