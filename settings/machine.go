package settings

import (
	"fmt"
	"regexp"
	"slices"

	"gke-gpu-platform/catalog"
)

var (
	fullGPUPattern     = regexp.MustCompile(`^nvidia(-[a-z0-9]+){1,5}$`)
	fullMachinePattern = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+){2,5}$`)
)

const beyondCatalog = "To use one that the catalog lacks, give gpuType and machineType in full, as Google spells them"

// namedInFull lets a GPU or machine that is newer than the catalog through.
func (p *poolResolver) namedInFull() bool {
	return p.givenKeys[p.key("gpuType")] && fullGPUPattern.MatchString(p.given.GPUType) && fullMachinePattern.MatchString(p.given.MachineType)
}

func (p *poolResolver) resolveGPU() bool {
	key, name := p.key("gpuType"), p.given.GPUType
	gpu, known := catalog.FindGPU(name)
	switch reason, refused := catalog.Refusal(name); {
	case refused:
		p.fail(key, "%q %s", name, reason)
	case known && gpu.EndsOn != "":
		p.warn(key, "Google ends %s on %s; move to nvidia-l4 before then", gpu.Name, gpu.EndsOn)
	case !known && p.namedInFull():
		p.warn(key, "%q is not in the catalog of %s, so its count, zones and price go unchecked", name, catalog.Date)
		gpu = catalog.GPU{Name: name}
	case !known:
		var names, labels []string
		for _, gpu := range catalog.GPUs {
			names, labels = append(names, gpu.Name), append(labels, gpu.Label)
		}
		hint := "use " + oneOf(labels) + "."
		if best, plausible := nearest(name, append(names, labels...)); plausible {
			hint = "did you mean " + best + "?"
		}
		p.fail(key, "%q is not in the catalog; %s %s", name, hint, beyondCatalog)
	}
	p.pool.GPU = gpu
	return !p.failed(key)
}

func (p *poolResolver) resolveMachine() bool {
	if p.failed(p.key("gpuCount"), p.key("machineType")) {
		return false
	}
	candidates := p.pool.GPU.MachinesWith(p.given.GPUCount)
	if p.given.MachineType != "" {
		p.pool.Machine = p.namedMachine(candidates)
	} else if len(candidates) > 0 {
		p.pool.Machine = p.smallestFitting(candidates)
	} else {
		p.failCount()
	}
	machine := p.pool.Machine
	if machine.Name == "" {
		return false
	}
	p.pool.Usable = usable(machine)

	if machine.NoOnDemand && p.pool.Capacity == OnDemand {
		fix := "use spot or reservation"
		if i := slices.IndexFunc(p.pool.GPU.Machines, func(m catalog.Machine) bool { return !m.NoOnDemand }); i >= 0 {
			fix = fmt.Sprintf("use spot, or a gpuCount of %d", p.pool.GPU.Machines[i].GPUs)
		}
		p.fail(p.key("capacity"), "Google does not sell %s (%s × %d) on-demand; %s", machine.Name, p.pool.GPU.Name, machine.GPUs, fix)
	}
	if machine.GPUMemoryGiB > 0 {
		p.pool.UnitMemoryGiB = float64(machine.GPUMemoryGiB)
		if p.pool.shared() {
			p.fail(p.key("machineType"), "%q has a fraction of a GPU, which cannot be shared further; remove it, or timeSharing and migPartition", machine.Name)
		}
	}
	return true
}

func (p *poolResolver) failCount() {
	p.fail(p.key("gpuCount"), "%s comes %s to a node, not %d", p.pool.GPU.Name, oneOf(p.pool.GPU.Counts()), p.given.GPUCount)
}

// namedMachine returns a machine without a name when machineType is refused.
func (p *poolResolver) namedMachine(candidates []catalog.Machine) catalog.Machine {
	key, name, gpu := p.key("machineType"), p.given.MachineType, p.pool.GPU
	isNamed := func(machine catalog.Machine) bool { return machine.Name == name }
	if i := slices.IndexFunc(candidates, isNamed); i >= 0 {
		return candidates[i]
	}
	var choices []string
	for _, machine := range candidates {
		if !machine.ByNameOnly {
			choices = append(choices, machine.Name)
		}
	}
	series := catalog.Series(name)
	listed := slices.ContainsFunc(catalog.GPUs, func(other catalog.GPU) bool { return slices.ContainsFunc(other.Machines, isNamed) })
	cannotCarry := gpu.Machines != nil && (listed || series != gpu.Series() && catalog.KnownSeries(series))

	switch reason, refused := catalog.Refusal(name); {
	case refused:
		p.fail(key, "%q %s", name, reason)
	case !cannotCarry && p.namedInFull():
		p.warn(key, "%q with %s is not in the catalog of %s, so it is unpriced and pods are not checked against its size", name, gpu.Name, catalog.Date)
		return catalog.Machine{Name: name, GPUs: p.given.GPUCount}
	case len(candidates) == 0:
		p.failCount()
	case cannotCarry:
		p.fail(key, "%q cannot carry %s × %d; remove the key, or use %s", name, gpu.Name, p.given.GPUCount, oneOf(choices))
	default:
		p.fail(key, "%q is not in the catalog; remove the key, or use %s. %s", name, oneOf(choices), beyondCatalog)
	}
	return catalog.Machine{}
}

// smallestFitting is the first machine on which every unit can serve any workload that uses the pool, else the largest.
func (p *poolResolver) smallestFitting(candidates []catalog.Machine) catalog.Machine {
	candidates = slices.DeleteFunc(candidates, func(machine catalog.Machine) bool { return machine.ByNameOnly })
	demands := p.demandsOn(p.pool.Name)
	for _, machine := range candidates {
		fits := !slices.ContainsFunc(demands, func(d demand) bool {
			return !d.least.plus(p.plan.Storage.Sidecar).fitsIn(usable(machine).share(d.units, p.pool.UnitsPerNode))
		})
		if fits {
			return machine
		}
	}
	return candidates[len(candidates)-1]
}

func usable(machine catalog.Machine) Resources {
	return Resources{MilliCPU: machine.UsableMilliCPU(), MemoryMiB: machine.UsableMemoryMiB()}
}
