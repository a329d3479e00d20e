package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGPUsAreFoundAsPeopleWriteThem(t *testing.T) {
	for typed, name := range map[string]string{
		"L4": "nvidia-l4", "NVIDIA L4": "nvidia-l4", "tesla-t4": "nvidia-tesla-t4", "nvidia-t4": "nvidia-tesla-t4",
		"a100": "nvidia-tesla-a100", "A100-40GB": "nvidia-tesla-a100", "A100-80GB": "nvidia-a100-80gb", "a100_80gb": "nvidia-a100-80gb",
		"h100": "nvidia-h100-80gb", "H100 80GB": "nvidia-h100-80gb", "h100-mega": "nvidia-h100-mega-80gb",
		"H200": "nvidia-h200-141gb", "b200": "nvidia-b200", "RTX PRO 6000": "nvidia-rtx-pro-6000", "v100": "nvidia-tesla-v100", "p4": "nvidia-tesla-p4",
	} {
		gpu, found := FindGPU(typed)
		assert.True(t, found, typed)
		assert.Equal(t, name, gpu.Name, typed)
	}
	for _, typed := range []string{"", "nvidia", "l40s", "a10", "rtx 6000"} {
		_, found := FindGPU(typed)
		assert.False(t, found, typed)
	}
}

func TestEveryGPUIsComplete(t *testing.T) {
	for _, gpu := range GPUs {
		assert.Positive(t, gpu.MemoryGiB, gpu.Name)
		assert.Positive(t, gpu.ComputeCapability, gpu.Name)
		assert.NotEmpty(t, gpu.QuotaName, gpu.Name)
		assert.Contains(t, DiskMonthlyPerGB, gpu.DiskType, gpu.Name)
		require.NotEmpty(t, gpu.Zones, gpu.Name)
		for _, zone := range gpu.Zones {
			assert.Regexp(t, `^[a-z]+-[a-z]+[0-9]+-[a-f]$`, zone, gpu.Name)
		}
		for size := range gpu.MIGSlices {
			assert.Regexp(t, `^[0-9]g\.[0-9]+gb$`, size, "the slice's memory is read from its name")
		}
		for _, count := range gpu.Counts() {
			smallest := 0
			for _, machine := range gpu.MachinesWith(count) {
				if !machine.ByNameOnly {
					assert.Greater(t, machine.VCPUs, smallest, "%s: the first machine that fits must be the smallest", machine.Name)
					smallest = machine.VCPUs
				}
			}
			assert.Positive(t, smallest, "%s × %d has no machine to derive", gpu.Name, count)
		}
	}
}

// Google answers a pool in a zone that lacks its GPU with an error, and a regional pool takes its zones from these lists.
func TestZonesThatGoogleHasDroppedAreNotListed(t *testing.T) {
	const neitherH100 = "asia-northeast3:a asia-south1:c europe-west3:a northamerica-northeast2:c "
	for name, dropped := range map[string]string{
		"l4": "us-east1:d us-west1:c", "t4": "us-east1:d", "p4": "asia-southeast1:c northamerica-northeast1:a", "v100": "us-east1:c",
		"a100": "asia-northeast3:a asia-southeast1:b", "a100-80gb": "us-east5:b", "h200": "us-east5:a", "b200": "europe-north1:b",
		"h100":      neitherH100 + "asia-northeast1:b asia-south2:b australia-southeast1:c europe-north1:c europe-west2:b",
		"h100-mega": neitherH100 + "asia-northeast3:c europe-west3:c us-east4:c",
	} {
		gpu, found := FindGPU(name)
		require.True(t, found, name)
		for _, zone := range zones(dropped) {
			assert.NotContains(t, gpu.Zones, zone, name)
		}
	}
	rtx, _ := FindGPU("rtx pro 6000")
	assert.Subset(t, rtx.On("g4-standard-48").Zones, zones("us-central1:bcf"))
	assert.Equal(t, zones("us-central1:b"), rtx.On("g4-standard-12").Zones, "a fraction of the GPU")
}

func TestUsableRoomFollowsGKEsReservations(t *testing.T) {
	for vCPUs, allocatable := range map[int]int{4: 3920, 8: 7910, 12: 11900} {
		assert.Equal(t, allocatable-daemonSetMilliCPU, Machine{VCPUs: vCPUs}.UsableMilliCPU())
	}
	// Google's own sample of a 16 GiB node has 13498416Ki allocatable.
	allocatable := Machine{MemoryGiB: 16}.UsableMemoryMiB() + daemonSetMemoryMiB
	assert.LessOrEqual(t, allocatable, 13498416/1024)
	assert.Greater(t, allocatable, 13498416/1024-300)
}
