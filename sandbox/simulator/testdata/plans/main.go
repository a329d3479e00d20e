// Command plans, run in the root module, prints the program's pool and pod for every way to use every machine of the catalog.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/settings"
)

func main() {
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
							printUse(pool, user, gpus)
						}
					}
				}
			}
		}
	}
}

func printUse(pool map[string]string, user string, gpus int) {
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
			workload = &plan.LLM.Workload
		case "rl":
			workload = &plan.RL.Workload
		}
		if workload != nil {
			use["request"], use["limit"], use["mounts"] = workload.Requests, workload.Limits, workload.MountsModels
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(use); err != nil {
		log.Fatal(err)
	}
}
