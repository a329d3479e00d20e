// Package preflight finds the input that the built-in trainer would refuse, before a pod has taken a GPU for it.
// It must accept all that the trainer accepts: both are tested on testdata/parameter-cases.json.
package preflight

import "gke-gpu-platform/trainer"

//go:generate go run ../../hack/genparameters ../../docs/reference/parameters.md

var document = trainer.Parameters
