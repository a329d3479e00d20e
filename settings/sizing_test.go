package settings_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

// only turns on one user of the GPUs.
func only(user string) string {
	return fmt.Sprintf("llm: {enabled: %t, image: own}, tuning: {enabled: %t, trainerImage: own}, rl: {enabled: %t, gpus: 1, image: own}, gpuPod: {enabled: %t}",
		user == "llm", user == "tuning", user == "rl", user == "gpuPod")
}

func TestTheMostPodsThatTheReleaseTookAreStillTaken(t *testing.T) {
	for config, most := range map[string]int{
		"rl: {replicas: %d}":             14,
		"rl: {replicas: %d, image: own}": 11,
		"{machineType: g2-standard-8, timeSharing: 8, maxNodes: 1, gpuPod: {enabled: false}, llm: {replicas: %d}}":                                            3,
		"{gpuType: t4, machineType: n1-standard-8, timeSharing: 8, maxNodes: 1, gpuPod: {enabled: false}, llm: {replicas: %d}}":                               2,
		"{gpuType: t4, machineType: n1-highmem-2, maxNodes: 1, gpuPod: {enabled: false}, llm: {replicas: %d}}":                                                1,
		"{timeSharing: 8, machineType: g2-standard-4, maxNodes: 1, gpuPod: {enabled: false}, llm: {enabled: false}, rl: {gpus: 1, image: own, replicas: %d}}": 4,
	} {
		stacktest.Plan(t, fmt.Sprintf(config, most))
		_, err := settings.Resolve(stacktest.Source(t, fmt.Sprintf(config, most+1)))
		assert.Error(t, err, config)
	}
}

func TestAPodRequestsAPartOfItsShareAndMayUseTheRest(t *testing.T) {
	llm := stacktest.Plan(t, "").Models[0]
	assert.Equal(t, settings.Resources{MilliCPU: 1790, MemoryMiB: 9621}, llm.Requests)
	assert.Equal(t, settings.Resources{MilliCPU: 3420, MemoryMiB: 11743}, llm.Limits)
}

func TestAMachineThatGKEsPodsFillIsRefusedOrWarnedOf(t *testing.T) {
	const tiny = "gpuType: t4, machineType: n1-standard-1"
	_, err := settings.Resolve(stacktest.Source(t, "{"+tiny+", "+only("gpuPod")+"}"))
	assert.ErrorContains(t, err, `"n1-standard-1" leaves 0m CPU`)
	warnings := stacktest.Plan(t, "pools: {tiny: {"+tiny+"}}").Warnings
	assert.Contains(t, strings.Join(warnings, "\n"), "but a tuning run needs 750m CPU and 4352 MiB")
}
