//go:build e2e

package simulator

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// everyUse has the program's pool and pod for every way to use every machine of the catalog.
func everyUse(t *testing.T) (uses []use) {
	for _, gpu := range catalog.GPUs {
		for _, machine := range gpu.Machines {
			for _, size := range append([]string{""}, slices.Sorted(maps.Keys(gpu.MIGSlices))...) {
				for _, clients := range []string{"", "2", "3", "7", "48"} {
					pool := map[string]string{
						"gpuType": gpu.Name, "machineType": machine.Name, "gpuCount": fmt.Sprint(machine.GPUs),
						"migPartition": size, "timeSharing": clients, "capacity": "spot", "maxNodes": "1", "gpuZones": gpu.Zones[0],
					}
					maps.DeleteFunc(pool, func(_, value string) bool { return value == "" })
					most := machine.GPUs
					if size != "" || clients != "" {
						most = 1
					}
					for gpus := 1; gpus <= most; gpus++ {
						for _, user := range []string{"llm", "gpuPod", "rl", "tuning"} {
							uses = append(uses, useOf(t, pool, user, gpus))
						}
					}
				}
			}
		}
	}
	return uses
}

func useOf(t *testing.T, pool map[string]string, user string, gpus int) (u use) {
	source := settings.Source{Project: "p", Stack: "s", Values: map[string]string{"gcp:project": "project", "gcp:zone": pool["gpuZones"]}}
	for key, value := range pool {
		source.Values["p:"+key] = value
	}
	for _, key := range []string{"llm", "gpuPod", "rl"} {
		source.Values["p:"+key] = fmt.Sprintf(`{"enabled": %t, "gpus": %d, "image": "own"}`, key == user, gpus)
	}
	source.Values["p:tuning"] = fmt.Sprintf(`{"enabled": %t, "trainerImage": "own"}`, user == "tuning")

	use := map[string]any{"config": pool, "user": user, "gpus": gpus}
	plan, err := settings.Resolve(source)
	if err != nil {
		use["refusal"] = err.Error()
	} else {
		planned := plan.Pools[0]
		use["warnings"], use["diskGB"], use["annotations"] = plan.Warnings, planned.DiskSizeGB, plan.Storage.PodAnnotations
		use["units"], use["usable"], use["sidecar"] = planned.UnitsPerNode, planned.Usable, plan.Storage.Sidecar
		workload := plan.GPUPod
		switch user {
		case "llm":
			workload = &plan.Models[0].Workload
		case "rl":
			workload = &plan.RL.Workload
		}
		if workload != nil {
			use["request"], use["limit"], use["mounts"] = workload.Requests, workload.Limits, workload.MountsModels
		}
		if user == "tuning" {
			p := &contract.Platform{Sidecar: contract.Amount(plan.Storage.Sidecar)}
			sized := contract.Pool{UnitsPerNode: planned.UnitsPerNode, Amount: contract.Amount(planned.Usable)}
			use["request"], use["limit"] = p.PodSize(sized, gpus)
			use["mounts"], use["footprint"] = true, p.Footprint(sized, gpus)
		}
	}
	text, err := json.Marshal(use)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &u))
	return u
}
