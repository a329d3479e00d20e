package settings

import "fmt"

// Resources is an amount of CPU and memory.
type Resources struct {
	MilliCPU  int `json:"milliCPU"`
	MemoryMiB int `json:"memoryMiB"`
}

func (a Resources) plus(b Resources) Resources {
	return Resources{a.MilliCPU + b.MilliCPU, a.MemoryMiB + b.MemoryMiB}
}

func (a Resources) minus(b Resources) Resources {
	return Resources{a.MilliCPU - b.MilliCPU, a.MemoryMiB - b.MemoryMiB}
}

func (a Resources) share(parts, of int) Resources {
	return Resources{a.MilliCPU * parts / of, a.MemoryMiB * parts / of}
}

func (a Resources) fitsIn(b Resources) bool {
	return a.MilliCPU <= b.MilliCPU && a.MemoryMiB <= b.MemoryMiB
}

func (a Resources) String() string { return fmt.Sprintf("%dm CPU and %d MiB", a.MilliCPU, a.MemoryMiB) }
