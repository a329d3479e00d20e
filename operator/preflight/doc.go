// Package preflight finds, with no pod, what the built-in trainer would refuse once it had a GPU.
// It must accept all that the trainer accepts: both are tested on testdata/parameter-cases.json.
package preflight

import "gke-gpu-platform/operator/trainer"

var document = trainer.Parameters
