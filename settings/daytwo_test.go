package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
)

const withBig = "pools: {big: {gpuType: a100, maxNodes: 4}}\n"

func TestWorkThatNamesNoPoolFollowsTheDefault(t *testing.T) {
	plan := stacktest.Plan(t, withBig+"defaultPool: ' Big '\nrl: {gpus: 1}\ngpuPod: {pool: gpu}\nmodels: {chat: {model: a/b, checkFit: false}}\nteams: {a: {gpuGuarantee: 1}}")
	assert.Equal(t, []string{"big", "big", "big", "big", "gpu"}, []string{plan.DefaultPool, plan.Models[0].Pool, plan.Models[1].Pool, plan.RL.Pool, plan.GPUPod.Pool})
	assert.Equal(t, map[string]int{"big": 1}, plan.Namespaces[1].Guarantee)
	assert.NotContains(t, plan.Tuning.SampleSpec, "pool", "naming it would start the sample again")

	standbys := stacktest.Plan(t, "pools: {big: {gpuType: a100, fallbackPool: gpu}}\ndefaultPool: big").Models[0].Standbys
	require.Len(t, standbys, 1)
	assert.Equal(t, "gpu", standbys[0].Pool)
}

func TestPoolThatIsLeftOutCountsNowhere(t *testing.T) {
	plan := stacktest.Plan(t, withBig+"defaultPool: big\nmaxNodes: 0\ngpuType: k80\ngpuGuarantee: {gpu: 0}")
	alone := stacktest.Plan(t, "gpuType: a100\nmaxNodes: 4")
	require.Len(t, plan.Pools, 1)
	assert.Equal(t, "big", plan.Pools[0].Name)
	assert.Equal(t, []any{alone.Cost, alone.RequiredQuota, 4}, []any{plan.Cost, plan.RequiredQuota, plan.Namespaces[0].GPUQuota})
	assert.Len(t, stacktest.Plan(t, "pools: {old: {maxNodes: 0}}").Pools, 1)
}

func TestPoolThatIsStillNeededCannotBeLeftOut(t *testing.T) {
	const moved = withBig + "defaultPool: big\nmaxNodes: 0\n"
	for config, want := range map[string]string{
		withBig + "maxNodes: 0":                          "maxNodes: 0 leaves out pool gpu, which takes the work that names no pool; set defaultPool to big",
		withBig + "defaultPool: bug":                     "did you mean big?",
		moved + "llm: {pool: gpu}":                       "llm.pool: pool gpu is left out, since maxNodes is 0",
		moved + "gpuGuarantee: {gpu: 1}":                 "gpuGuarantee.gpu: pool gpu is left out",
		moved + "minNodes: 1":                            "minNodes: 1 is more than maxNodes, 0",
		moved + "gpuQuota: 5":                            "gpuQuota: 5 is more than the 4 GPUs",
		"fallbackPool: old\npools: {old: {maxNodes: 0}}": "fallbackPool: pool old is left out, since pools.old.maxNodes is 0",
	} {
		problems := problemsOf(t, config)
		assert.Len(t, problems, 1, config)
		assert.ErrorContains(t, problems, want)
	}
}

func TestRetiredTeamGivesUpItsGPUsAndKueueStays(t *testing.T) {
	plan := stacktest.Plan(t, "teams: {a: {gpuGuarantee: 1, retired: yes}}")
	assert.Equal(t, []any{true, 0, 0}, []any{plan.Namespaces[1].Retired, plan.Namespaces[1].GPUQuota, len(plan.Namespaces[1].Guarantee)})
	assert.NotNil(t, plan.Kueue)
}

func TestBudgetDoesNotStandInThePausesWay(t *testing.T) {
	for _, config := range []string{"maxMonthlyCost: 100", "maxMonthlyCost: 9999\ngpuType: nvidia-z900\nmachineType: z9-highgpu-1g"} {
		assert.ErrorContains(t, problemsOf(t, config), "maxMonthlyCost: ")
		assert.Contains(t, strings.Join(stacktest.Plan(t, config+"\npaused: true").Warnings, "\n"), "can't be unpaused")
	}
}
