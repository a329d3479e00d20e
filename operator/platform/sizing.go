package platform

var (
	// The least that Python and PyTorch train with, however thinly a node is sliced.
	smallestPod = Amount{MilliCPU: 500, MemoryMiB: 4096}
	// headroom is what the stack keeps out of a pool's Amount, so that the node's DaemonSets can request more.
	// They don't use it, so pods may. It is no field of Pool, since an older operator would refuse that.
	headroom = Amount{MilliCPU: 700, MemoryMiB: 1024}
)

// The percent of its share that a pod requests. The rest is room for DaemonSets that we don't know of.
const requestedCPUPercent, requestedMemoryPercent = 75, 90

// PodSize gives the request and limit of a training container with that many of the pool's units.
func (p *Platform) PodSize(pool Pool, units int) (request, limit Amount) {
	switch {
	case units == 0:
		return Amount{1000, 4096}, Amount{4000, 8192}
	case !pool.sized():
		return Amount{1000 * units, 8192 * units}, Amount{8000 * units, 32768 * units}
	}
	cpu, memory := p.cpuOf(pool), p.memoryOf(pool)
	request = Amount{cpu.request(units, requestedCPUPercent), memory.request(units, requestedMemoryPercent)}
	// Idle CPU can be lent and taken back; memory can't.
	return request, Amount{cpu.peak, memory.allowed(units) - memory.sidecar}
}

// Footprint is how many of a node's units such a pod makes unusable. On a thinly sliced node
// that is more than it asks for, because CPU or memory runs out first.
func (p *Platform) Footprint(pool Pool, units int) int {
	if !pool.sized() {
		return units
	}
	return max(units, p.cpuOf(pool).footprint(units), p.memoryOf(pool).footprint(units))
}

// supply is a node's CPU or its memory. Its pods may request usable between them, and use peak.
type supply struct{ usable, peak, units, sidecar, least int }

func (p *Platform) cpuOf(pool Pool) supply {
	return supply{pool.MilliCPU, pool.MilliCPU + headroom.MilliCPU, pool.UnitsPerNode, p.Sidecar.MilliCPU, smallestPod.MilliCPU}
}

func (p *Platform) memoryOf(pool Pool) supply {
	return supply{pool.MemoryMiB, pool.MemoryMiB + headroom.MemoryMiB, pool.UnitsPerNode, p.Sidecar.MemoryMiB, smallestPod.MemoryMiB}
}

// needed is the least for a pod with its sidecar, as far as the node has it.
func (s supply) needed() int { return min(s.least+s.sidecar, s.peak) }

// allowed is what a pod may use, with its sidecar: the share of the node that its units are of the node's.
func (s supply) allowed(units int) int { return min(max(s.peak*units/s.units, s.needed()), s.peak) }

// request is a part of the share. On a thinly sliced node it is the fraction of the node that the pod
// needs, so that the scheduler puts there as many as the node can serve.
func (s supply) request(units, percent int) int {
	part := s.usable * min(units, s.units) / s.units * percent / 100
	return max(max(part, s.needed()*s.usable/s.peak)-s.sidecar, 1)
}

func (s supply) footprint(units int) int { return (s.allowed(units)*s.units + s.peak - 1) / s.peak }

func (p Pool) sized() bool { return p.UnitsPerNode > 0 && p.MilliCPU > 0 && p.MemoryMiB > 0 }
