package gcp

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/simulator"
)

// zoneTable has a line for each zone, with its offers, from Compute Engine's page "GPU locations"
// of October 2026. It shares nothing with the program's catalog.
//
//go:embed zones.txt
var zoneTable string

// offerOf returns the word by which zoneTable lists this machine and GPU.
func offerOf(machineType, gpuType string) string {
	if family, _, isNamedForGPUs := strings.Cut(machineType, "gpu-"); isNamedForGPUs {
		return family
	}
	if slices.Contains([]string{"g4-standard-6", "g4-standard-12", "g4-standard-24"}, machineType) {
		return "g4-fraction"
	}
	if series, _, _ := strings.Cut(machineType, "-"); series != "n1" {
		return series
	}
	return strings.TrimPrefix(gpuType, "nvidia-tesla-")
}

func zonesWith(offer string) (zones []string) {
	for line := range strings.Lines(zoneTable) {
		if fields := strings.Fields(line); slices.Contains(fields[1:], offer) {
			zones = append(zones, fields[0])
		}
	}
	return zones
}

// checkOffered refuses a pool of GPUs that Google does not have in that form or in those zones.
func checkOffered(props cloud.Props) error {
	pool, machineType := simulator.PoolOf(props), props.Text("nodeConfig.machineType")
	if pool.GPUType == "" {
		return nil
	}
	if size := props.Text("nodeConfig.guestAccelerators.0.gpuPartitionSize"); simulator.MIGSlices(pool.GPUType, size) == 0 {
		return fmt.Errorf("error 400: %q is not a GPU partition size of %s", size, pool.GPUType)
	}
	// The program allows a machine that is newer than its catalog, so an unknown one counts as offered in every zone.
	offered := zonesWith(offerOf(machineType, pool.GPUType))
	for _, zone := range pool.Zones {
		if offered != nil && !slices.Contains(offered, zone) {
			return fmt.Errorf("error 400: accelerator type %q on %s does not exist in zone %s", pool.GPUType, machineType, zone)
		}
	}
	return nil
}
