package run

import (
	"cmp"
	"strings"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/preflight"
)

// badInput finds mistakes for which the built-in trainer would fail the run, so that the run need not wait for a GPU to
// learn of them. The reason is "" if it finds none.
func (r *runReconciler) badInput() (reason, message string) {
	spec := &r.run.Spec
	if spec.OwnTrainer() {
		return "", ""
	}
	parameters := make(map[string]string, len(spec.Parameters))
	for name, value := range spec.Parameters {
		parameters[name] = string(value)
	}
	problems := preflight.Parameters(parameters)
	if len(problems) == 0 {
		problems = preflight.Together(parameters, spec.Method, spec.Objective, max(int(spec.GPUs), 1)*int(spec.Nodes))
	}
	if len(problems) > 0 {
		reason = v1.ReasonBadParameter
	}
	add := func(cause string, err error) {
		if err != nil {
			reason, problems = cmp.Or(reason, cause), append(problems, err.Error())
		}
	}
	add(v1.ReasonBadDataset, preflight.DataSetName(spec.DataSetName))
	add(v1.ReasonModelNotFound, preflight.StartFrom(spec.StartFrom))
	if !r.builder.Platform.OwnTrainerImage {
		add(v1.ReasonModelNotFound, preflight.BaseModel(spec.BaseModel))
	}
	return reason, strings.Join(problems, "\n")
}
