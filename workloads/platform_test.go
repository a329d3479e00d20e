package workloads

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOperatorIsToldTheDetailsThatItsOwnTestsRead(t *testing.T) {
	golden, err := os.ReadFile("../internal/contract/testdata/platform-details.json")
	require.NoError(t, err)
	operator := graphOf(t, "").Get("Deployment", "operator")
	require.Equal(t, "PLATFORM_DETAILS", operator.Input(container+"env[0].name"))
	assert.JSONEq(t, string(golden), operator.Input(container+"env[0].value").(string))
}

func TestDetailsGiveEachReplicaAndSayWhoseTheTrainerImageIs(t *testing.T) {
	const config = "gpuCount: 4\nmaxNodes: 4\nllm: {gpus: 2, replicas: 2}\nrl: {gpus: 1}\ntuning: {trainerImage: example.com/ours:1}\n"
	details := func(config string) any {
		return graphOf(t, config).Get("Deployment", "operator").Input(container + "env[0].value")
	}
	assert.Contains(t, details(config), `"ownTrainerImage":true,"replicaGpus":{"gpu":[2,2,1]}`)
	assert.Contains(t, details(config+"paused: true"), `"replicaGpus":{}`)
}
