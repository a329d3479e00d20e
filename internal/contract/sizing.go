package contract

var (
	// TrainerMinimum is the least that Python and PyTorch train with, however thinly a node is sliced.
	TrainerMinimum = Amount{MilliCPU: 500, MemoryMiB: 4096}
	// Headroom is left out of a GPU pool's Amount, so that the requests of the node's DaemonSets can grow.
	// The DaemonSets don't really use it, so pods' limits may include it, though their requests may not.
	Headroom = Amount{MilliCPU: 700, MemoryMiB: 1024}
)

// A pod requests only this much of its share of a node. The rest is room for DaemonSets that we don't know of.
const requestedCPUPercent, requestedMemoryPercent = 75, 90

// PodSize gives the request and limit of a training container with that many of the pool's units.
func (p *Platform) PodSize(pool Pool, units int) (request, limit Amount) {
	switch {
	case units == 0:
		return Amount{1000, 4096}, Amount{4000, 8192}
	case !pool.sized():
		return Amount{1000 * units, 8192 * units}, Amount{8000 * units, 32768 * units}
	}
	return pool.ContainerSize(units, TrainerMinimum, p.Sidecar)
}

// ContainerSize gives a container the same share of a node's CPU and memory as it has of the node's GPUs.
// Its CPU limit is the whole node, since idle CPU can be lent and taken back. Memory can't.
func (p Pool) ContainerSize(units int, minimum, sidecar Amount) (request, limit Amount) {
	cpu, memory := p.supplies(minimum, sidecar)
	request = Amount{cpu.request(units, requestedCPUPercent), memory.request(units, requestedMemoryPercent)}
	return request, Amount{cpu.peak, memory.allowed(units) - memory.sidecar}
}

// Footprint is how many of a node's units a training pod makes unusable. On a thinly sliced node
// that is more than it asks for, because CPU or memory runs out first.
func (p *Platform) Footprint(pool Pool, units int) int {
	if !pool.sized() {
		return units
	}
	cpu, memory := pool.supplies(TrainerMinimum, p.Sidecar)
	return max(units, cpu.footprint(units), memory.footprint(units))
}

// supply is a node's CPU or its memory, as one kind of pod sees it. All pods together may request usable, and may use peak.
type supply struct{ usable, peak, units, sidecar, minimum int }

func (p Pool) supplies(minimum, sidecar Amount) (cpu, memory supply) {
	return supply{p.MilliCPU, p.MilliCPU + Headroom.MilliCPU, p.UnitsPerNode, sidecar.MilliCPU, minimum.MilliCPU},
		supply{p.MemoryMiB, p.MemoryMiB + Headroom.MemoryMiB, p.UnitsPerNode, sidecar.MemoryMiB, minimum.MemoryMiB}
}

// needed is the least that a pod and its sidecar can work with, or the whole node if that is less.
func (s supply) needed() int { return min(s.minimum+s.sidecar, s.peak) }

// allowed is what a pod and its sidecar may use: the same share of the node as the pod has of its units, and at least needed.
func (s supply) allowed(units int) int { return min(max(s.peak*units/s.units, s.needed()), s.peak) }

// request is a percentage of the pod's share. On a thinly sliced node it is raised to the fraction of the node that the pod
// needs, so that the scheduler puts no more pods there than the node can serve.
func (s supply) request(units, percent int) int {
	part := s.usable * min(units, s.units) / s.units * percent / 100
	return max(max(part, s.needed()*s.usable/s.peak)-s.sidecar, 1)
}

func (s supply) footprint(units int) int { return (s.allowed(units)*s.units + s.peak - 1) / s.peak }

func (p Pool) sized() bool { return p.UnitsPerNode > 0 && p.MilliCPU > 0 && p.MemoryMiB > 0 }
