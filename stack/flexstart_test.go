package stack

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

const withFlexStart = prebuilt + "queue: kueue\npools: {q: {capacity: flex-start, gpuCount: 2, localSsd: true}}\n"

func TestAFlexStartPoolIsAClassThatNeverOutlastsItsBounds(t *testing.T) {
	graph, _ := mustRun(t, withFlexStart, false)
	assert.Len(t, graph.All("NodePool"), 2)
	class := graph.Get("ComputeClass", "q")
	assert.JSONEq(t, `[{
		"machineType": "g2-standard-24", "gpu": {"type": "nvidia-l4", "count": 2, "driverVersion": "latest"},
		"storage": {"bootDiskSize": 125, "bootDiskType": "pd-balanced", "localSSDCount": 2},
		"flexStart": {"enabled": true}, "maxRunDurationSeconds": 604800, "capacityCheckWaitTimeSeconds": 86400
	}]`, class.JSON("spec.priorities"))
	assert.Equal(t, "q", class.Input(`spec.nodePoolConfig.nodeLabels["myorg.example.com/pool"]`))
	assert.Equal(t, graph.Get("NodePool", "gpu").Input("nodeConfig.serviceAccount"),
		class.Input("spec.nodePoolConfig.serviceAccount"))
	assert.True(t, graph.DependsOn(class, graph.Get("ValidatingAdmissionPolicyBinding", "flex-start")))
	assert.Contains(t, graph.Get("Deployment", "operator").InTheClear(), class.Input("metadata.name"))
}

func TestKueueLetsAJobWaitInGooglesQueueAndUntilItFallsBack(t *testing.T) {
	const withFallback = prebuilt + "queue: kueue\npools: {a: {fallbackPool: gpu, fallbackSeconds: %d}}"
	for config, timeout := range map[string]string{
		prebuilt + "queue: kueue": "1h", withFlexStart: "8760h",
		fmt.Sprintf(withFallback, 600): "1h", fmt.Sprintf(withFallback, 3600): "2h", fmt.Sprintf(withFallback, 86400): "25h",
	} {
		graph, _ := mustRun(t, config, false)
		assert.Contains(t, graph.Get("ConfigMap", "kueue/kueue").InTheClear(), "waitForPodsReady: {timeout: "+timeout+"}")
	}
}
