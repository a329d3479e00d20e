package catalog

import (
	"math"

	"gke-gpu-platform/internal/contract"
)

// Google publishes no figure for its DaemonSets (networking, logging, metrics, drivers). On listed nodes
// they request about 500m and 865 MiB, and 750m and 1300 MiB where there are GPUs.
const (
	// This much is set aside for the DaemonSets' requests, which leaves them room to grow by half.
	// On a GPU node it is instead their real use plus contract.Headroom, which makes 1200m and 2048 MiB.
	daemonSetMilliCPU, daemonSetMemoryMiB = 750, 1536
	// This is what we assume the DaemonSets really use. It decides a pool's machine type, so changing it replaces users' nodes.
	daemonSetUseMilliCPU, daemonSetUseMemoryMiB = 500, 1024
)

// band works like a tax bracket: its rate applies to the part of an amount between the previous band's upTo and its own.
type band struct{ upTo, rate float64 }

var (
	reservedMilliCPU = []band{{1, 60}, {2, 10}, {4, 5}, {math.Inf(1), 2.5}}
	// Each rate is the kubelet's share plus that of image streaming. GKE 1.37 and later reserve less.
	reservedMemory = []band{{4, .25 + .01}, {8, .20 + .008}, {16, .10 + .004}, {128, .06 + .0024}, {math.Inf(1), .02 + .0008}}
)

// UsableMilliCPU is the CPU that users' pods on a node can request between them.
func (m Machine) UsableMilliCPU() int {
	if m.GPUs > 0 {
		return max(m.PeakMilliCPU()-contract.Headroom.MilliCPU, 0)
	}
	return max(m.allocatableMilliCPU()-daemonSetMilliCPU, 0)
}

// UsableMemoryMiB is the memory that users' pods on a node can request between them.
func (m Machine) UsableMemoryMiB() int {
	if m.GPUs > 0 {
		return max(m.PeakMemoryMiB()-contract.Headroom.MemoryMiB, 0)
	}
	return max(m.allocatableMemoryMiB()-daemonSetMemoryMiB, 0)
}

// PeakMilliCPU is the CPU that users' pods on a node can use between them, which is more than they can request.
func (m Machine) PeakMilliCPU() int { return max(m.allocatableMilliCPU()-daemonSetUseMilliCPU, 0) }

// PeakMemoryMiB is the same for memory.
func (m Machine) PeakMemoryMiB() int { return max(m.allocatableMemoryMiB()-daemonSetUseMemoryMiB, 0) }

func (m Machine) allocatableMilliCPU() int {
	return m.VCPUs*1000 - int(math.Ceil(overBands(float64(m.VCPUs), reservedMilliCPU)))
}

func (m Machine) allocatableMemoryMiB() int {
	const seenByLinux, evictionMiB = 0.97, 100
	return int((m.MemoryGiB*seenByLinux-overBands(m.MemoryGiB, reservedMemory))*1024 - evictionMiB)
}

func overBands(amount float64, bands []band) float64 {
	total, from := 0.0, 0.0
	for _, b := range bands {
		total += max(min(amount, b.upTo)-from, 0) * b.rate
		from = b.upTo
	}
	return total
}
