// Package workload has the keys that all workloads share, and sizes a workload and places it on a pool.
package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
	"gke-gpu-platform/settings/pools"
)

// Workload is a set of identical one-container pods.
type Workload struct {
	Image            string
	Command, Args    []string
	Env              map[string]decode.Secret
	HoldsSecret      bool // the image, command, arguments or allowed ranges may be secret
	Replicas, GPUs   int
	MaxReplicas      int    // 0 unless the operator scales it, from Replicas up to this
	Pool             string // empty without a GPU
	Placement        pools.Placement
	Requests, Limits pools.Resources
	MountsModels     bool
	HasLoadBalancer  bool // on GKE, where it counts in the cost
	RunsOnce         bool // a bare pod that is meant to end, and not a Deployment
	ReplaceAtOnce    bool // the old pod goes before the new one is made
}

// Listed is an entry of Plan.Workloads.
type Listed struct {
	Key string // its section of the config, whose first part chooses the function that builds it
	*Workload
	Details any // for an entry of Plan.Models or Plan.Others, whatever else that function needs
}

// GPUsOf counts the GPUs that the workloads hold together.
func GPUsOf(workloads []Listed) int {
	total := 0
	for _, workload := range workloads {
		total += workload.GPUs * workload.Replicas
	}
	return total
}

// DescribeGPUUse writes what the workloads hold, as "llm (2 GPUs) and rl (1 GPU)".
func DescribeGPUUse(workloads []Listed) string {
	var uses []string
	for _, workload := range workloads {
		if gpus := workload.GPUs * workload.Replicas; gpus > 0 {
			uses = append(uses, fmt.Sprintf("%s (%s)", workload.Key, words.Plural(gpus, "GPU")))
		}
	}
	return strings.Join(uses, " and ")
}

// OnPool returns those of the workloads that run on the pool.
func OnPool(pool pools.Pool, workloads []Listed) []Listed {
	isElsewhere := func(workload Listed) bool { return cmp.Or(workload.Pool, pools.SystemPool) != pool.Name }
	return slices.DeleteFunc(slices.Clone(workloads), isElsewhere)
}
