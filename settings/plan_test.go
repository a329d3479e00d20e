package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func TestConfigAsTypedGivesTheSamePlanAsClean(t *testing.T) {
	for clean, typed := range map[string][]string{
		`gpuType: nvidia-tesla-a100`: {`gpuType: A100`, `gpuType: " a100 "`, `gpuType: "NVIDIA Tesla A100\r"`, `gpuType: "'a100'"`},
		`gpuCount: 2`:                {`gpuCount: " 2 "`, `gpuCount: '"2"'`, `gpuCount: "02"`, "gpuCount: \"2\u00a0\""},
		`paused: true`:               {`paused: "True"`, `paused: " YES"`, `paused: '"true"'`},
		`rl: {enabled: false}`:       {`rl: {enabled: "False"}`, `rl: {enabled: "off"}`, `rl: '{"enabled": false}'`},
		`capacity: spot`:             {`capacity: Spot`, `capacity: " SPOT "`},
		`capacity: on-demand`:        {``, `capacity: ON_DEMAND`, `timeSharing: "off"`, `timeSharing: 1`, `migPartition: false`, `pools: {}`},
		`gcp:zone: us-east4-a`:       {`gcp:zone: " US-East4-A "`},
		`bucket: kept`:               {`bucket: gs://kept/`},
		`namespace: serving`:         {`namespace: " Serving "`},
		`llm: {model: a/B}`:          {`llm: {model: " a/B "}`, `llm: {model: '"a/B"'}`},
		`llm: {model: Qwen/Qwen3-8B}`: {
			`llm: {model: Qwen/Qwen3-8B/}`, `llm: {model: huggingface.co/Qwen/Qwen3-8B}`, `llm: {model: "hf://Qwen/Qwen3-8B"}`,
			`llm: {model: "https://hf.co/Qwen/Qwen3-8B/tree/main/"}`, `llm: {model: "HF.co/Qwen/Qwen3-8B?library=transformers"}`,
		},

		`gpuType: a100`:                             {`machineType: a2-highgpu-1g`},
		"gpuType: l4\ngpuCount: 2":                  {`machineType: g2-standard-24`, "machineType: G2-Standard-24\ngpuType: L4"},
		`pools: {a: {gpuType: a100, gpuCount: 16}}`: {`pools: {A: {machineType: a2-megagpu-16g}}`},

		"capacity: reservation\nreservation: mine": {`reservation: mine`},
		`gpuZones: [us-central1-a, us-central1-b]`: {
			`gpuZones: us-central1-a,us-central1-b`, `gpuZones: "US-central1-b, us-central1-a,"`, `gpuZones: ["us-central1-a us-central1-b"]`,
			`gpuZones: "[us-central1-a, us-central1-b]"`,
		},
		`authorizedNetworks: [198.51.100.7/32, 203.0.113.0/24]`: {`authorizedNetworks: "203.0.113.0/24, 198.51.100.7"`},
		`teams: {a: {gpuQuota: 1, members: ["user:x@example.com", "serviceAccount:y@example.com"]}}`: {
			`teams: {A: {gpuQuota: "1", members: "User: X@Example.com, serviceaccount:y@example.com, user:x@example.com"}}`,
		},
		`llm: {adapters: {mine: runs/a/model}}`: {`llm: {adapters: {mine: /models/runs/a/model/}}`, `llm: {adapters: {mine: ./runs/a/model}}`},
	} {
		want := stacktest.Plan(t, clean)
		for _, config := range typed {
			assert.Equal(t, want, stacktest.Plan(t, config), config)
		}
	}
}

func TestUserTextStaysAsTyped(t *testing.T) {
	rl := stacktest.Plan(t, `rl: {command: [" a, B ", "", 7, true, '["x"]'], env: {A: " $(B) ", N: 2, E: "", J: '{"a": 1}'}}`).RL
	assert.Equal(t, []string{" a, B ", "", "7", "true", `["x"]`}, rl.Command)
	assert.Equal(t, map[string]settings.Secret{"A": " $(B) ", "N": "2", "E": "", "J": `{"a": 1}`}, rl.Env)
}

func TestUnusualButValidNamesAreKept(t *testing.T) {
	for _, members := range []string{`["user:o'brien@example.com"]`, `"['user:O'Brien@example.com']"`, `"user:'o'brien@example.com'"`} {
		team := stacktest.Plan(t, "teams: {a: {members: "+members+"}}").Namespaces[1]
		assert.Equal(t, []settings.Member{{Kind: "user", Address: "o'brien@example.com"}}, team.Members, members)
	}
	for _, image := range []string{"a", "localhost:5000/a__b/c--d.e:V1_x", "Example.com/a@sha256:" + strings.Repeat("0", 64)} {
		assert.Equal(t, image, stacktest.Plan(t, "llm: {image: '"+image+"'}").Models[0].Image)
	}
	assert.Equal(t, "my_models.example.com", stacktest.Plan(t, "bucket: my_models.example.com").Namespaces[0].Bucket)
	assert.Equal(t, "monitoring", stacktest.Plan(t, "teams: {monitoring: {}}").Namespaces[1].Name, "GKE's collector is elsewhere")
	assert.EqualValues(t, "2024-05-01", stacktest.Plan(t, `rl: {env: {SINCE: "2024-05-01"}}`).RL.Env["SINCE"])
}

func TestMachineFollowsFromGPUCountAndWorkloads(t *testing.T) {
	for config, machine := range map[string]string{
		``:                              "g2-standard-4",
		`gpuCount: 2`:                   "g2-standard-24",
		`gpuType: t4`:                   "n1-standard-4",
		"gpuType: t4\ngpuCount: 4":      "n1-standard-16",
		"gpuType: a100\ngpuCount: 2":    "a2-highgpu-2g",
		"gpuType: a100\ngpuCount: 16":   "a2-megagpu-16g",
		"gpuType: h100\ngpuCount: 8":    "a3-highgpu-8g",
		"gpuType: h100\ncapacity: spot": "a3-highgpu-1g",
		`gpuType: rtx pro 6000`:         "g4-standard-48",
		`timeSharing: 4`:                "g2-standard-12",
		`machineType: g2-standard-32`:   "g2-standard-32",

		"timeSharing: 4\nllm: {enabled: false}": "g2-standard-8",
	} {
		assert.Equal(t, machine, stacktest.Plan(t, config).Pools[0].Machine.Name, config)
	}
}

// These pools have little to spare. Another machine would remake their nodes, at a higher price, with no change to the config.
func TestRoomKeptForGKEsPodsChangesNoPoolsMachine(t *testing.T) {
	for config, machine := range map[string]string{
		"{gpuType: t4, gpuCount: 4, " + only("rl") + "}":                     "n1-standard-4",
		"{gpuType: t4, gpuCount: 4, timeSharing: 2, " + only("gpuPod") + "}": "n1-standard-4",
		"{gpuType: t4, gpuCount: 4, timeSharing: 3, " + only("tuning") + "}": "n1-standard-16",
	} {
		assert.Equal(t, machine, stacktest.Plan(t, config).Pools[0].Machine.Name, config)
	}
}

func TestFileCacheHoldsAModelThatFillsTheGPUsAndFitsEveryDisk(t *testing.T) {
	for config, gib := range map[string]int{
		``: 25, `gpuCount: 4`: 100, `diskSizeGb: 50`: 5, `gpuType: a100-80gb`: 187,
		"gpuCount: 4\npools: {small: {}}": 25, stacktest.Existing(""): 0,
	} {
		assert.Equal(t, gib<<10, stacktest.Plan(t, config).Storage.FileCacheMiB, config)
	}
}

func TestQuotaCountsTheUnitsThatNodesAdvertise(t *testing.T) {
	for config, want := range map[string][2]int{
		``:               {2, 1},
		`gpuCount: 4`:    {8, 4},
		`timeSharing: 4`: {8, 1},
		"gpuType: a100\ngpuCount: 2\nmigPartition: 2g.10gb\ntimeSharing: 2": {24, 1},
		"gpuQuota: 3\npools: {big: {gpuCount: 8}}":                          {3, 3},
	} {
		main := stacktest.Plan(t, config).Namespaces[0]
		assert.Equal(t, want, [2]int{main.GPUQuota, main.MaxGPUsPerPod}, config)
	}
	assert.Zero(t, stacktest.Plan(t, `teams: {a: {gpuQuota: 0}}`).Namespaces[1].GPUQuota, "0 is a value")
}

func TestZonesAndStartingNodes(t *testing.T) {
	abc := []string{"us-central1-a", "us-central1-b", "us-central1-c"}
	for _, c := range []struct {
		config  string
		zones   []string
		perZone int
	}{
		{``, abc[:1], 0},
		{`capacity: spot`, abc, 0},
		{`gcp:region: us-central1`, abc, 0},
		{`minNodes: 2`, abc[:1], 2},
		{`gcp:region: us-east1`, []string{"us-east1-b", "us-east1-c"}, 0},
		{"gcp:region: us-central1\ngpuType: rtx pro 6000", []string{"us-central1-b", "us-central1-c", "us-central1-f"}, 0},
		{"gcp:region: us-central1\ngpuType: rtx pro 6000\nmachineType: g4-standard-24", abc[1:2], 0},
		{"gcp:region: asia-southeast1\ngpuType: a100", []string{"asia-southeast1-a", "asia-southeast1-c"}, 0},
		{"gcp:region: asia-southeast1\ngpuType: a100\ngpuCount: 16", []string{"asia-southeast1-c"}, 0},
		{"gcp:region: us-central1\nminNodes: 2", abc[:2], 1},
		{"gcp:region: us-central1\nminNodes: 2\nmaxNodes: 3", abc, 1},
		{"gcp:region: us-central1\nminNodes: 2\npaused: true", abc[:2], 0},
	} {
		pool := stacktest.Plan(t, c.config).Pools[0]
		assert.Equal(t, c.zones, pool.Zones, c.config)
		assert.Equal(t, c.perZone, pool.InitialNodesPerZone, c.config)
	}
}

func TestStacksInOneProjectGetDifferentShortNames(t *testing.T) {
	long := strings.Repeat("very-long-", 9)
	seen := map[string]bool{}
	for _, stack := range []string{"dev", "Dev", "prod", "a.b", "a_b", "_", "7", long + "dev", long + "prod"} {
		source := stacktest.Source(t, "")
		source.Stack = stack
		plan, err := settings.Resolve(source)
		require.NoError(t, err)
		assert.Regexp(t, `^[a-z][a-z0-9-]{4,28}[a-z0-9]$`, plan.Google.Prefix+"-nodes", "a service account's ID")
		for _, name := range []string{plan.Google.Prefix, plan.Namespaces[0].ServiceAccount} {
			assert.False(t, seen[name], "%s would be shared by two stacks", name)
			seen[name] = true
		}
	}
}

func TestCostAddsUpEveryPart(t *testing.T) {
	const hours = 730
	systemNode := (0.13402+0.0014)*hours + 100*0.04
	gpuNode := (0.7068+0.0014)*hours + 125*0.10
	fixed := (0.10 + 0.005 + 0.025) * hours // cluster, NAT address, load balancer

	cost := stacktest.Plan(t, "").Cost
	assert.InDelta(t, fixed+systemNode, cost.Idle, 1)
	assert.InDelta(t, fixed+systemNode+gpuNode, cost.Running, 1)
	assert.InDelta(t, fixed+3*systemNode+2*gpuNode, cost.Max, 1)
	assert.Empty(t, cost.Unpriced)
	assert.Equal(t, "Estimated cost: $728 a month running, $1463 at most (list prices of 2026-12)", cost.Summary())

	assert.Equal(t, cost, stacktest.Plan(t, "maxMonthlyCost: 1463").Cost)
	assert.Len(t, problemsOf(t, "maxMonthlyCost: 1462"), 1)
	assert.InDelta(t, fixed+systemNode+2*gpuNode, stacktest.Plan(t, "minNodes: 2").Cost.Idle, 1)
	assert.Equal(t, cost.Idle, stacktest.Plan(t, "minNodes: 2\npaused: true").Cost.Running)
	assert.Equal(t, cost.Max, stacktest.Plan(t, "capacity: spot").Cost.Max, "an unknown Spot price is bounded by the on-demand one")
	assert.Less(t, stacktest.Plan(t, "gpuType: h100\ngpuCount: 8\ncapacity: spot").Cost.Max, stacktest.Plan(t, "gpuType: h100\ngpuCount: 8").Cost.Max)
}

func TestUnknownPriceIsListed(t *testing.T) {
	cost := stacktest.Plan(t, `pools: {big: {gpuType: b200, gpuCount: 8, reservation: mine}}`).Cost
	assert.Equal(t, []string{"pool big (a4-highgpu-8g, reservation)"}, cost.Unpriced)
	assert.Contains(t, cost.Summary(), "unpriced: pool big")
}

func TestRequiredQuotaIsThatOfEveryPoolAtItsMaximum(t *testing.T) {
	assert.Equal(t, map[string]int{
		"GPU_FAMILY:NVIDIA_L4": 2, "NVIDIA_T4_GPUS": 1, "PREEMPTIBLE_NVIDIA_H100_GPUS": 6, "GPUS_ALL_REGIONS": 9,
		"CPUS": 12 + 4, "DISKS_TOTAL_GB": 300, "SSD_TOTAL_GB": 6 * 125, "CPUS_ALL_REGIONS": 12 + 2*4 + 4 + 3*52,
	}, stacktest.Plan(t, `pools: {a: {gpuType: t4, maxNodes: 1}, b: {gpuType: h100, gpuCount: 2, capacity: spot, maxNodes: 3}}`).RequiredQuota)
	assert.LessOrEqual(t, stacktest.Plan(t, "gcp:region: us-central1").RequiredQuota["SSD_TOTAL_GB"], 250, "a new project has no more")
}

func TestPausingLeavesNothingThatHoldsAGPUNode(t *testing.T) {
	plan := stacktest.Plan(t, "paused: true\nminNodes: 1\npools: {b: {minNodes: 2}}")
	assert.Nil(t, plan.GPUPod)
	assert.Equal(t, []int{0, 0, 0, 0}, []int{plan.Models[0].Replicas, plan.RL.Replicas, plan.Pools[0].MinNodes, plan.Pools[1].MinNodes})
	assert.NotNil(t, plan.Tuning)
}
