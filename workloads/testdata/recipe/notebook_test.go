// Package recipe is run by workloads/recipe_test.go, with the manual's notebook added to the program.
package recipe

import (
	"testing"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads"
)

func TestTheNotebookCountsEverywhere(t *testing.T) {
	const on = "notebook: {enabled: true, port: 9000}\n"
	without, plan := stacktest.Plan(t, "maxNodes: 3"), stacktest.Plan(t, on+"maxNodes: 3")
	assert.Greater(t, plan.Cost.Running, without.Cost.Running)
	assert.Equal(t, 2, plan.Namespaces[0].ReservedGPUs)
	assert.Equal(t, 0, stacktest.Plan(t, on+"maxNodes: 3\npaused: true").Others[0].Replicas)
	for config, refusal := range map[string]string{"maxNodes: 2": "maxNodes: 2 is too few", "maxNodes: 3\ngpuQuota: 2": "gpuQuota: 2 is too few"} {
		_, err := settings.Resolve(stacktest.Source(t, on+config))
		assert.ErrorContains(t, err, refusal+" for llm (1 GPU) and notebook (1 GPU)")
	}

	graph := stacktest.Up(t, func(ctx *pulumi.Context) error {
		provider, err := kubernetes.NewProvider(ctx, "kubernetes", nil)
		require.NoError(t, err)
		_, err = workloads.New(ctx, plan, workloads.Inputs{Provider: provider, OperatorImage: pulumi.String("operator")})
		return err
	})
	assert.Regexp(t, `"containerPort":9000.*"nvidia.com/gpu":"1"`, graph.Get("Deployment", "notebook").JSON("spec"))
	assert.Regexp(t, `reservedGpus\\":2.*replicaGpus\\":\{\\"gpu\\":\[1,1\]`, graph.Get("Deployment", "operator").JSON("spec"))
}
