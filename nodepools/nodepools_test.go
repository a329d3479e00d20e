package nodepools

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
)

func graphOf(t *testing.T, config string) *stacktest.Graph {
	return stacktest.Up(t, func(ctx *pulumi.Context) error {
		_, err := New(ctx, stacktest.Plan(t, config), Inputs{ClusterID: pulumi.String("cluster"), NodeAccount: pulumi.String("nodes@example.com")})
		return err
	})
}

func gpuPool(t *testing.T, config string) *stacktest.Resource {
	return graphOf(t, config).Get("NodePool", "gpu")
}

func TestGPUPoolScalesFromZeroWithItsDriverAndTaint(t *testing.T) {
	pool := gpuPool(t, "gcp:region: us-central1")
	assert.JSONEq(t, `{"totalMinNodeCount": 0, "totalMaxNodeCount": 2, "locationPolicy": "ANY"}`, pool.JSON("autoscaling"), "per-zone limits would give six nodes")
	assert.JSONEq(t, `[{"type": "nvidia-l4", "count": 1, "gpuDriverInstallationConfig": {"gpuDriverVersion": "LATEST"}}]`, pool.JSON("nodeConfig.guestAccelerators"))
	assert.JSONEq(t, `[{"key": "nvidia.com/gpu", "value": "present", "effect": "NO_SCHEDULE"}]`, pool.JSON("nodeConfig.taints"))
	assert.JSONEq(t, `["us-central1-a", "us-central1-b", "us-central1-c"]`, pool.JSON("nodeLocations"))
	assert.JSONEq(t, `{"myorg.example.com/pool": "gpu"}`, pool.JSON("nodeConfig.labels"))
	assert.EqualValues(t, 0, pool.Input("initialNodeCount"))
	assert.EqualValues(t, 0, pool.Input("upgradeSettings.maxSurge"))
}

func TestAPoolHasTimeToRemakeItsNodesOneByOne(t *testing.T) {
	for config, update := range map[string]string{"": "2h0m0s", "maxNodes: 10": "6h0m0s", "maxNodes: 1000": "24h0m0s"} {
		timeouts := gpuPool(t, config).CustomTimeouts
		assert.Equal(t, []string{update, "1h30m0s"}, []string{timeouts.GetUpdate(), timeouts.GetDelete()}, config)
	}
}

func TestEveryPoolIsManagedShieldedAndFreeOfStandingDiffs(t *testing.T) {
	pools := graphOf(t, "pools: {more: {}}").All("NodePool")
	assert.Len(t, pools, 3)
	for _, pool := range pools {
		assert.JSONEq(t, `{"autoRepair": true, "autoUpgrade": true}`, pool.JSON("management"))
		assert.Equal(t, "nodes@example.com", pool.Input("nodeConfig.serviceAccount"))
		assert.Equal(t, "GKE_METADATA", pool.Input("nodeConfig.workloadMetadataConfig.mode"))
		assert.Equal(t, true, pool.Input("nodeConfig.shieldedInstanceConfig.enableSecureBoot"))
		assert.Equal(t, true, pool.Input("nodeConfig.gcfsConfig.enabled"), "inherited from the cluster, it would replace the pool")
		assert.ElementsMatch(t, []string{
			"initialNodeCount", "queuedProvisioning", "nodeConfig.kubeletConfig", "nodeConfig.resourceLabels",
			"nodeConfig.advancedMachineFeatures", "nodeConfig.ephemeralStorageLocalSsdConfig",
		}, pool.IgnoreChanges)
		assert.Nil(t, pool.Input("name"), "with a fixed name, the old pool would have to go before the new one")
		assert.False(t, pool.DeleteBeforeReplace)
	}
}

func TestSystemPoolHasNoGPUAndNeedsNoSSDQuota(t *testing.T) {
	pool := graphOf(t, "").Get("NodePool", "system")
	assert.Equal(t, "pd-standard", pool.Input("nodeConfig.diskType"))
	assert.EqualValues(t, 1, pool.Input("autoscaling.totalMinNodeCount"))
	assert.Nil(t, pool.Input("nodeConfig.guestAccelerators"))
	assert.Nil(t, pool.Input("nodeConfig.taints"))
}

func TestPoolKeysReachGKE(t *testing.T) {
	for _, c := range []struct{ config, path, want string }{
		{"minNodes: 2", "initialNodeCount", `2`},
		{"diskSizeGb: 500", "nodeConfig.diskSizeGb", `500`},
		{"gpuType: rtx pro 6000", "nodeConfig.diskType", `"hyperdisk-balanced"`},
		{"gpuType: h100\ngpuCount: 8", "nodeConfig.ephemeralStorageLocalSsdConfig", `{"localSsdCount": 16}`},
		{"capacity: spot", "nodeConfig.spot", `true`},
		{"capacity: spot", "nodeConfig.reservationAffinity", `{"consumeReservationType": "NO_RESERVATION"}`},
		{"reservation: mine", "nodeConfig.reservationAffinity",
			`{"consumeReservationType": "SPECIFIC_RESERVATION", "key": "compute.googleapis.com/reservation-name", "values": ["mine"]}`},
		{"timeSharing: 4", "nodeConfig.guestAccelerators[0].gpuSharingConfig", `{"gpuSharingStrategy": "TIME_SHARING", "maxSharedClientsPerGpu": 4}`},
		{"gpuType: a100\nmigPartition: 1G.5GB", "nodeConfig.guestAccelerators[0].gpuPartitionSize", `"1g.5gb"`},
	} {
		assert.JSONEq(t, c.want, gpuPool(t, c.config).JSON(c.path), c.config)
	}
}

func TestMachineThatTheCatalogLacksLeavesItsDisksToGKE(t *testing.T) {
	pool := gpuPool(t, "gpuType: nvidia-z900\nmachineType: z9-highgpu-2g\ngpuCount: 2")
	assert.Equal(t, "z9-highgpu-2g", pool.Input("nodeConfig.machineType"))
	assert.EqualValues(t, 2, pool.Input("nodeConfig.guestAccelerators[0].count"))
	assert.Nil(t, pool.Input("nodeConfig.diskType"))
	assert.Contains(t, pool.IgnoreChanges, "nodeConfig.ephemeralStorageLocalSsdConfig")
}

func TestAddingAPoolTouchesNoOther(t *testing.T) {
	before, after := graphOf(t, "pools: {m: {}}"), graphOf(t, "pools: {a: {gpuType: a100}, m: {}}")
	for _, pool := range before.All("NodePool") {
		assert.Equal(t, pool.InTheClear(), after.Get("NodePool", pool.Name).InTheClear())
	}
}
