package workloads

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func TestOperatorIsToldOfEachReplicaAndWhoseTheTrainerImageIs(t *testing.T) {
	const config = "gpuCount: 4\nmaxNodes: 4\nllm: {gpus: 2, replicas: 2}\nrl: {gpus: 1}\ntuning: {trainerImage: example.com/ours:1}\n"
	flag := func(config string) any {
		return graphOf(t, config).Get("Deployment", "operator").Input(container + "args[0]")
	}
	assert.Contains(t, flag(config), `"ownTrainerImage":true,"replicaGpus":{"gpu":[2,2,1]}`)
	assert.Contains(t, flag(config+"paused: true"), `"replicaGpus":{}`)
}

func TestPreviewRefusesAStackThatTheOperatorCouldNotBeToldOf(t *testing.T) {
	var pools, guarantees, teams strings.Builder
	for i := range 50 {
		fmt.Fprintf(&pools, "pool-number-%d: {maxNodes: 25, gpuCount: 8}, ", i)
		fmt.Fprintf(&guarantees, "pool-number-%d: 1, ", i)
	}
	for i := range 200 {
		fmt.Fprintf(&teams, "team-%d: {gpuGuarantee: {%s}}, ", i, &guarantees)
	}
	plan := stacktest.Plan(t, fmt.Sprintf("pools: {%s}\nteams: {%s}", &pools, &teams))
	graph, err := stacktest.Run(t, settings.Source{Project: "p", Stack: "dev"}, true, func(ctx *pulumi.Context) error {
		_, err := New(ctx, plan, Inputs{})
		return err
	})
	assert.ErrorContains(t, err, "Linux allows 131071 in an argument; use fewer teams")
	assert.Empty(t, graph.Resources)
}
