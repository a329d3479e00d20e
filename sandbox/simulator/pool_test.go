package simulator

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAllocatableAmountsMatchGooglesFigures(t *testing.T) {
	for machineType, want := range map[string]int64{"g2-standard-4": 3920, "n1-highmem-8": 7910, "a2-highgpu-1g": 11900} {
		assert.Equal(t, want, machineOf(machineType, 1).allocatableMilliCPU(), machineType)
	}
	assert.InDelta(t, 13498416/1024, machineOf("g2-standard-4", 1).allocatableMiB(false), 100)
	assert.EqualValues(t, 49, allocatableDiskGiB(100))
	assert.Equal(t, machine{208, 1872}, machineOf("a3-highgpu-8g", 8))
}

func TestANodeAdvertisesGPUsTimesSlicesTimesClients(t *testing.T) {
	node := poolFrom(t, `
name: shared-1234567
nodeConfig:
  machineType: a2-highgpu-2g
  spot: true
  labels: {team: a}
  guestAccelerators:
    - type: nvidia-tesla-a100
      count: 2
      gpuPartitionSize: 2g.10gb
      gpuSharingConfig: {gpuSharingStrategy: TIME_SHARING, maxSharedClientsPerGpu: 4}`).Node("us-central1-b")
	assert.EqualValues(t, 2*3*4, node.Status.Allocatable.Name(GPU, "").Value())
	assert.Subset(t, node.Labels, map[string]string{
		"cloud.google.com/gke-nodepool":                   "shared-1234567",
		"cloud.google.com/gke-accelerator":                "nvidia-tesla-a100",
		"cloud.google.com/gke-gpu-partition-size":         "2g.10gb",
		"cloud.google.com/gke-gpu-sharing-strategy":       "time-sharing",
		"cloud.google.com/gke-max-shared-clients-per-gpu": "4",
		"cloud.google.com/gke-spot":                       "true",
		"topology.kubernetes.io/region":                   "us-central1",
		"team":                                            "a",
	})
}

func TestPerZoneLimitsAreMultiplied(t *testing.T) {
	pool := poolFrom(t, `{nodeLocations: [a, b, c], autoscaling: {minNodeCount: 1, maxNodeCount: 2}}`)
	assert.Equal(t, [2]int{3, 6}, [2]int{pool.Min, pool.Max})
}
