package pools

import (
	"fmt"

	"gke-gpu-platform/catalog"
)

// Resources is an amount of CPU and memory.
type Resources struct {
	MilliCPU  int `json:"milliCPU"`
	MemoryMiB int `json:"memoryMiB"`
}

// Plus is the sum of two amounts.
func (a Resources) Plus(b Resources) Resources {
	return Resources{a.MilliCPU + b.MilliCPU, a.MemoryMiB + b.MemoryMiB}
}

// Minus is what is left of a without b.
func (a Resources) Minus(b Resources) Resources {
	return Resources{a.MilliCPU - b.MilliCPU, a.MemoryMiB - b.MemoryMiB}
}

// Share is a fraction of the amount, rounded down.
func (a Resources) Share(parts, of int) Resources {
	return Resources{a.MilliCPU * parts / of, a.MemoryMiB * parts / of}
}

// FitsIn reports whether b has enough of both CPU and memory for a.
func (a Resources) FitsIn(b Resources) bool {
	return a.MilliCPU <= b.MilliCPU && a.MemoryMiB <= b.MemoryMiB
}

func (a Resources) String() string { return fmt.Sprintf("%dm CPU and %d MiB", a.MilliCPU, a.MemoryMiB) }

// PodSize is an amount of everything that a pod takes from a node: GPUs, CPU and memory.
type PodSize struct {
	Units int
	Resources
}

// Usable is the CPU and memory that a node's pods may request together.
func Usable(machine catalog.Machine) Resources {
	return Resources{MilliCPU: machine.UsableMilliCPU(), MemoryMiB: machine.UsableMemoryMiB()}
}

// Peak is the CPU and memory that a node's pods may use together.
// It is more than Usable, which is what they may request.
func Peak(machine catalog.Machine) Resources {
	return Resources{MilliCPU: machine.PeakMilliCPU(), MemoryMiB: machine.PeakMemoryMiB()}
}
