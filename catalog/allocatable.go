package catalog

import "math"

// Room that GKE's own DaemonSets (networking, logging, metrics, drivers) take on every node.
// Google publishes no figure, so these lean high.
const (
	daemonSetMilliCPU  = 500
	daemonSetMemoryMiB = 1024
)

// band applies a rate to the part of an amount that lies between the band before it and upTo.
type band struct{ upTo, rate float64 }

var (
	reservedMilliCPU = []band{{1, 60}, {2, 10}, {4, 5}, {math.Inf(1), 2.5}}
	// The kubelet's share plus that of image streaming. GKE 1.37 and later reserve less.
	reservedMemory = []band{{4, .25 + .01}, {8, .20 + .008}, {16, .10 + .004}, {128, .06 + .0024}, {math.Inf(1), .02 + .0008}}
)

// UsableMilliCPU is the CPU that a node has left for users' pods.
func (m Machine) UsableMilliCPU() int {
	return max(m.VCPUs*1000-int(math.Ceil(overBands(float64(m.VCPUs), reservedMilliCPU)))-daemonSetMilliCPU, 0)
}

// UsableMemoryMiB is the memory that a node has left for users' pods.
func (m Machine) UsableMemoryMiB() int {
	const seenByLinux, evictionMiB = 0.97, 100
	allocatable := (m.MemoryGiB*seenByLinux-overBands(m.MemoryGiB, reservedMemory))*1024 - evictionMiB
	return max(int(allocatable)-daemonSetMemoryMiB, 0)
}

func overBands(amount float64, bands []band) float64 {
	total, from := 0.0, 0.0
	for _, b := range bands {
		total += max(min(amount, b.upTo)-from, 0) * b.rate
		from = b.upTo
	}
	return total
}
