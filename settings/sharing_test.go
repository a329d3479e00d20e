package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func TestAGuaranteeIsANumberOrAMapAndBringsKueue(t *testing.T) {
	for guarantee, want := range map[string]map[string]int{
		`1`: {"gpu": 1}, `" 1 "`: {"gpu": 1}, `{gpu: 1}`: {"gpu": 1}, `{Big: "2", gpu: 0}`: {"big": 2}, `0`: nil, `{}`: nil,
	} {
		plan := stacktest.Plan(t, "pools: {big: {}}\nteams: {a: {gpuGuarantee: "+guarantee+"}}")
		assert.Equal(t, want, plan.Namespaces[1].Guarantee, guarantee)
		assert.Equal(t, want != nil, plan.Kueue != nil, guarantee)
	}
	assert.Equal(t, map[string]int{"gpu": 2}, stacktest.Plan(t, "gpuGuarantee: 2").Namespaces[0].Guarantee, "the main one's includes its Deployments")
	assert.Equal(t, settings.DefaultKueueImage, stacktest.Plan(t, "queue: Kueue").Kueue.Image)
}

func TestAnExistingClusterSharesItsLargestQuotaOrAllItsGuarantees(t *testing.T) {
	const more = "tuning: {imageRepository: example.com/operator}\nteams: "
	assert.Equal(t, &settings.Kueue{SharedGPUs: 8}, stacktest.Plan(t, stacktest.Existing("hasKueue: true")+more+"{a: {gpuQuota: 8, gpuGuarantee: 1}}").Kueue)
	assert.Equal(t, 7, stacktest.Plan(t, stacktest.Existing("")+more+"{a: {gpuQuota: 3, gpuGuarantee: 3}, b: {gpuQuota: 3, gpuGuarantee: 3}}").Kueue.SharedGPUs)
}

func TestSharingThatCantWorkIsRefused(t *testing.T) {
	for _, c := range [][2]string{
		{`teams: {a: {gpuGuarantee: 2}}`, "teams.a.gpuGuarantee: makes 3 GPUs guaranteed in pool gpu, which has 2 at its maxNodes: the stack's Deployments (1), a (2)"},
		{"paused: true\nteams: {a: {gpuGuarantee: 2}}", "makes 3 GPUs guaranteed"},
		{"gpuGuarantee: 2\nteams: {a: {gpuGuarantee: 1}}", "llm (2), a (1)"},
		{`teams: {a: {gpuQuota: 0, gpuGuarantee: 1}}`, "1 is more than the 0 that the namespace may use at all"},
		{`gpuGuarantee: {gpus: 1}`, `gpuGuarantee.gpus: "gpus" is not a GPU pool`},
		{`gpuGuarantee: many`, `gpuGuarantee: "many" is not`},
		{`gpuGuarantee: -1`, `gpuGuarantee: `},
		{"gpuGuarantee: 1\nqueue: builtin", "queue: is builtin"},
		{"queue: kueue\ntuning: {enabled: false}", "queue: needs the operator"},

		{`fallbackPool: gpu`, "fallbackPool: would make a cycle, gpu → gpu;"},
		{"fallbackPool: a\npools: {a: {fallbackPool: b}, b: {fallbackPool: gpu}}", "pools.b.fallbackPool: would make a cycle, b → gpu → a → b;"},
		{"fallbackPool: spar\npools: {spare: {}}", "did you mean spare?"},
		{"gpuCount: 2\nllm: {gpus: 2}\nfallbackPool: a\npools: {a: {}}", "fallbackPool: pool a can't hold llm, which would fall back to it. llm.gpus: 2 is more than the 1"},
		{"fallbackPool: a\npools: {a: {fallbackPool: b}, b: {gpuType: p4}}", "pools.a.fallbackPool: pool b can't hold llm"},
		{"fallbackPool: a\npools: {a: {maxNodes: 1}}\nrl: {gpus: 1, pool: a}", "fallbackPool: pool a can't hold what would fall back to it"},
	} {
		assert.Contains(t, problemsOf(t, c[0]).Error(), c[1], c[0])
	}
}

func TestAModelMustFitItsFallbacksGPUs(t *testing.T) {
	verdict, message := checkFit(t, "gpuType: a100\nfallbackPool: small\npools: {small: {gpuType: t4}}\nllm: {model: org/11b}")
	assert.Equal(t, "refused", verdict)
	assert.Contains(t, message, `fallbackPool: "org/11b" needs at least`)
}

func TestAStandbyIsSizedForItsOwnPool(t *testing.T) {
	withFallback := stacktest.Plan(t, "fallbackPool: a\npools: {a: {gpuType: a100, timeSharing: 2}}")
	there := stacktest.Plan(t, "llm: {pool: a}\npools: {a: {gpuType: a100, timeSharing: 2}}")
	assert.Equal(t, []*settings.LLM{there.Models[0]}, withFallback.Models[0].Standbys)
	assert.NotEqual(t, there.Models[0].Args, withFallback.Models[0].Args)
	assert.Zero(t, withFallback.Pools[1].ReservedUnits, "runs may use the fallback until the model needs it")
}
