package simulator

import (
	"regexp"
	"strconv"
	"strings"
)

// This file knows GKE's machines from Google's documents. It shares nothing with the program's
// catalog, so that a mistake in one shows up against the other.

type machine struct {
	cpus      float64
	memoryGiB float64
}

var (
	// perGPU is for the machines that are named after their GPU count, such as a2-highgpu-4g.
	perGPU = map[string]machine{
		"a2-highgpu": {12, 85}, "a2-megagpu": {6, 85}, "a2-ultragpu": {12, 170},
		"a3-highgpu": {26, 234}, "a3-megagpu": {26, 234}, "a3-edgegpu": {26, 234}, "a3-ultragpu": {28, 369},
		"a4-highgpu": {28, 496},
	}
	// gibPerCPU is for those named after their CPU count. A key such as n1-standard goes before one such as standard.
	gibPerCPU = map[string]float64{
		"standard": 4, "highmem": 8, "highcpu": 1,
		"n1-standard": 3.75, "n1-highmem": 6.5, "n1-highcpu": 0.9, "g4-standard": 3.75,
	}
	machineName = regexp.MustCompile(`^(\w+-(\w+))-(\d+)g?$`)
)

func machineOf(machineType string, gpus int) machine {
	if parts := machineName.FindStringSubmatch(machineType); parts != nil {
		series, class := parts[1], parts[2]
		count, _ := strconv.ParseFloat(parts[3], 64)
		if one, ok := perGPU[series]; ok {
			return machine{one.cpus * count, one.memoryGiB * count}
		}
		for _, key := range []string{series, class} {
			if gib, ok := gibPerCPU[key]; ok && !strings.HasSuffix(machineType, "g") {
				return machine{count, gib * count}
			}
		}
	}
	// The program lets a machine newer than its catalog through, so the sandbox guesses at one too.
	return machine{12 * float64(max(gpus, 1)), 85 * float64(max(gpus, 1))}
}

// band is like a tax bracket: GKE reserves this share of the amount between the previous band's bound and upTo.
type band struct{ upTo, share float64 }

var (
	cpuBands       = []band{{1, 0.06}, {2, 0.01}, {4, 0.005}, {1e9, 0.0025}}
	memoryBands    = []band{{4, 0.25}, {8, 0.20}, {16, 0.10}, {128, 0.06}, {1e9, 0.02}}
	streamingBands = []band{{4, 0.01}, {8, 0.008}, {16, 0.004}, {128, 0.0024}, {1e9, 0.0008}}
)

func reserved(amount float64, bands []band) (total float64) {
	from := 0.0
	for _, b := range bands {
		total += max(0, min(amount, b.upTo)-from) * b.share
		from = b.upTo
	}
	return total
}

// capacityMiB is the memory that the kernel leaves to the node: 16 GiB shows as 16393264Ki in Google's own sample.
func (m machine) capacityMiB() int64 { return int64(m.memoryGiB * 1024 * 0.977) }

func (m machine) allocatableMilliCPU() int64 {
	return int64((m.cpus-reserved(m.cpus, cpuBands))*1000 + 0.5)
}

func (m machine) allocatableMiB(imageStreaming bool) int64 {
	const evictionMiB = 100
	gib := reserved(m.memoryGiB, memoryBands)
	if imageStreaming {
		gib += reserved(m.memoryGiB, streamingBands)
	}
	return m.capacityMiB() - int64(gib*1024) - evictionMiB
}

func allocatableDiskGiB(size float64) int64 {
	return int64(size*0.9 - min(size/2, 6+size*0.35, 100))
}

// migSlices has the MIG sizes that GoogleCloudPlatform/cluster-autoscaler knows. The device plugin knows more.
var migSlices = map[string]map[string]int{
	"nvidia-tesla-a100":     {"1g.5gb": 7, "2g.10gb": 3, "3g.20gb": 2, "7g.40gb": 1},
	"nvidia-a100-80gb":      {"1g.10gb": 7, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
	"nvidia-h100-80gb":      {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
	"nvidia-h100-mega-80gb": {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
	"nvidia-h200-141gb":     {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2, "7g.141gb": 1},
	"nvidia-b200":           {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3, "3g.90gb": 2, "7g.180gb": 1},
	"nvidia-rtx-pro-6000":   {"1g.24gb": 4, "2g.48gb": 2, "4g.96gb": 1},
}

// MIGSlices is how many slices of a size one GPU gives: 1 without a size, and 0 for one that GKE lacks.
func MIGSlices(gpuType, size string) int {
	if size == "" {
		return 1
	}
	return migSlices[gpuType][size]
}
