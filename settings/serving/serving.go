// Package serving checks the keys of the served models and of the gateway.
package serving

import (
	"maps"
	"slices"

	"gke-gpu-platform/settings/google"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/teams"
	"gke-gpu-platform/settings/workload"
)

// Config has the sections llm, models and gateway, and the keys of other subjects that they read.
type Config struct {
	LLM     LLMConfig
	Models  map[string]LLMConfig
	Gateway GatewayConfig

	Teams           map[string]teams.TeamConfig // for their API keys and limits
	Bucket, HFToken string                      // the main namespace's
}

// Inputs is what the models and the gateway must know of the rest of the stack.
type Inputs struct {
	Google      *google.Google // nil on an existing cluster
	Cluster     workload.Cluster
	HasOperator bool
}

// Serving is the models, and the gateway in front of them.
type Serving struct {
	Gateway *Gateway // nil when it is off
	Models  []*LLM   // llm, if it is on, and then the entries of models

	fitQuestions []fitQuestion
}

// resolver is the report and the inputs, with what has been resolved of this subject so far.
type resolver struct {
	*decode.Report
	Inputs
	config Config
	Serving
}

// Resolve checks the gateway, and places each model on its pool. Call CheckFit on the result after every other check.
func Resolve(report *decode.Report, given Config, in Inputs) Serving {
	r := &resolver{Report: report, Inputs: in, config: given}
	r.Gateway = r.resolveGateway()
	if *given.LLM.Enabled {
		r.addModel(given.LLM, LLM{Key: "llm", App: "llm"})
	}
	for _, name := range slices.Sorted(maps.Keys(given.Models)) {
		if model := given.Models[name]; *model.Enabled {
			r.addNamedModel(name, model)
		}
	}
	r.checkNamesDiffer()
	return r.Serving
}
