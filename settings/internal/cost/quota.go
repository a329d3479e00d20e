package cost

import (
	"cmp"
	"maps"
	"strings"

	"gke-gpu-platform/catalog"
)

// RequiredQuota is what to ask Google for, by quota name, with every pool at its maximum.
func RequiredQuota(pools []Pool) map[string]int {
	quota := map[string]int{}
	for _, pool := range pools {
		addNodes(quota, pool)
		gpus := pool.MaxNodes * pool.Machine.GPUs
		quota["GPUS_ALL_REGIONS"] += gpus
		quota[pool.gpuQuotaName()] += gpus
	}
	maps.DeleteFunc(quota, func(_ string, amount int) bool { return amount == 0 })
	return quota
}

func (p Pool) gpuQuotaName() string {
	if p.GPU.QuotaName == "" {
		return strings.ToUpper(p.GPU.Name) + " (quota name unknown)"
	}
	name := "NVIDIA_" + p.GPU.QuotaName + "_GPUS"
	if p.IsSpot {
		return "PREEMPTIBLE_" + name
	}
	return cmp.Or(p.GPU.StandardQuota, "COMMITTED_"+name)
}

func addNodes(quota map[string]int, nodes Pool) {
	diskQuota := map[string]string{"pd-standard": "DISKS_TOTAL_GB", "hyperdisk-balanced": "HDB_TOTAL_GB"}
	quota[cmp.Or(diskQuota[nodes.DiskType], "SSD_TOTAL_GB")] += nodes.MaxNodes * nodes.DiskSizeGB

	// Not every project has this quota, but a new one may.
	quota["CPUS_ALL_REGIONS"] += nodes.MaxNodes * nodes.Machine.VCPUs
	cpuQuota := "CPUS"
	if nodes.IsSpot {
		cpuQuota = "PREEMPTIBLE_CPUS"
	}
	// In their region, the A and G series need GPU quota only, even for their local SSDs.
	if series := catalog.Series(nodes.Machine.Name); series == "e2" || series == "n1" {
		quota[cpuQuota] += nodes.MaxNodes * nodes.Machine.VCPUs
	}
}
