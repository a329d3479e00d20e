package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func resolveTyped(t *testing.T, config settings.Config, stackFile string, ownKeys ...string) (*settings.Plan, error) {
	source := stacktest.Source(t, stackFile)
	source.Typed, source.OwnKeys = &config, ownKeys
	return settings.Resolve(source)
}

func TestAnEmptyTypedConfigGivesTheDefaults(t *testing.T) {
	plan, err := resolveTyped(t, settings.Config{}, "")
	require.NoError(t, err)
	assert.Equal(t, stacktest.Plan(t, ""), plan)
}

func TestATypedConfigGivesThePlanOfTheSameStackFile(t *testing.T) {
	var config settings.Config
	config.MachineType, config.MaxNodes, config.HFToken, config.DeletionProtection = "a2-highgpu-2g", new(3), "token", new(false)
	config.Pools = map[string]settings.PoolConfig{"Train": {}, "spot": {Capacity: "Spot", GPUZones: []string{"us-central1-b"}}}
	config.Teams = map[string]settings.TeamConfig{"a": {NamespaceConfig: settings.NamespaceConfig{GPUQuota: new(0)}, Members: []string{"user:a@example.com"}}}
	config.LLM.Replicas, config.LLM.Args, config.LLM.Env = new(0), []string{"--revision", "1.10"}, map[string]string{"EMPTY": "", "JSON": `{"a": 1}`}
	config.GPUPod.Enabled, config.Tuning.SampleSpec.Retries = new(false), new(0)

	plan, err := resolveTyped(t, config, "")
	require.NoError(t, err)
	assert.Equal(t, stacktest.Plan(t, `
machineType: a2-highgpu-2g
maxNodes: 3
hfToken: token
deletionProtection: false
pools: {train: {}, spot: {capacity: spot, gpuZones: us-central1-b}}
teams: {a: {gpuQuota: 0, members: "user:a@example.com"}}
llm: {replicas: 0, args: [--revision, "1.10"], env: {EMPTY: "", JSON: '{"a": 1}'}}
gpuPod: {enabled: false}
tuning: {sampleSpec: {retries: 0}}
`, "hfToken"), plan)
}

func TestATypedConfigGetsTheSameRefusals(t *testing.T) {
	config := settings.Config{AuthorizedNetworks: []string{}}
	config.GPUCount, config.DiskSizeGB, config.RL.Replicas = 3, 20, new(-1)
	_, err := resolveTyped(t, config, "")
	_, want := settings.Resolve(stacktest.Source(t, "{gpuCount: 3, diskSizeGb: 20, rl: {replicas: -1}, authorizedNetworks: []}"))
	assert.Len(t, want, 4)
	assert.Equal(t, want, err)
}

func TestAKeyThatATypedConfigWouldHideIsRefusedUnlessTheProgramReadsIt(t *testing.T) {
	_, err := resolveTyped(t, settings.Config{}, "{paused: true, reportDays: 30}")
	assert.ErrorContains(t, err, "1 problem in the stack's config:\n  paused: would be ignored")
	_, err = resolveTyped(t, settings.Config{}, "{paused: true, reportDays: 30}", "paused")
	assert.NoError(t, err)
}

func TestAnUnknownKeyGetsOneSpellingUnlessItIsTheProgramsOwn(t *testing.T) {
	source := stacktest.Source(t, "reportDays: 30", "reportDays")
	_, err := settings.Resolve(source)
	assert.Regexp(t, `reportDays: is not a known key; did you mean \w+\? docs/reference/config.md lists the keys$`, err)

	source.OwnKeys = []string{"reportDays"}
	plan, err := settings.Resolve(source)
	require.NoError(t, err)
	assert.Empty(t, plan.Warnings)
}
