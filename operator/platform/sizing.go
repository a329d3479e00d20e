package platform

// The least that Python and PyTorch train with, however thinly a node is sliced.
var smallestPod = Amount{MilliCPU: 500, MemoryMiB: 4096}

// PodSize gives the request and limit of a training container with that many of the pool's units.
func (p *Platform) PodSize(pool Pool, units int) (request, limit Amount) {
	switch {
	case units == 0:
		return Amount{1000, 4096}, Amount{4000, 8192}
	case !pool.sized():
		return Amount{1000 * units, 8192 * units}, Amount{8000 * units, 32768 * units}
	}
	share := func(node, sidecar, least int) int {
		return min(max(node*units/pool.UnitsPerNode-sidecar, least), node-sidecar)
	}
	request = Amount{
		share(pool.MilliCPU, p.Sidecar.MilliCPU, smallestPod.MilliCPU),
		share(pool.MemoryMiB, p.Sidecar.MemoryMiB, smallestPod.MemoryMiB),
	}
	// Idle CPU can be lent and taken back; memory can't.
	return request, Amount{pool.MilliCPU, request.MemoryMiB}
}

// Footprint is how many of a node's units such a pod makes unusable. On a thinly sliced node
// that is more than it asks for, because CPU or memory runs out first.
func (p *Platform) Footprint(pool Pool, units int) int {
	if !pool.sized() {
		return units
	}
	request, _ := p.PodSize(pool, units)
	inUnits := func(pod, node int) int { return (pod*pool.UnitsPerNode + node - 1) / node }
	return max(units,
		inUnits(request.MilliCPU+p.Sidecar.MilliCPU, pool.MilliCPU),
		inUnits(request.MemoryMiB+p.Sidecar.MemoryMiB, pool.MemoryMiB))
}

func (p Pool) sized() bool { return p.UnitsPerNode > 0 && p.MilliCPU > 0 && p.MemoryMiB > 0 }
