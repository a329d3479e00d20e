package job

import (
	"maps"
	"slices"
	"strings"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

// Labels that others act on. Copied from a run, they would hide its GPUs from the queue, make Kubernetes refuse
// its Job, put it in another queue, or have kubectl apply --prune delete that Job.
var (
	takenLabelPrefixes = []string{v1.GroupVersion.Group + "/", "batch.kubernetes.io/", "applyset.kubernetes.io/", contract.KueueLabelPrefix}
	takenLabels        = []string{"job-name", "controller-uid"}
)

// labels are those of a run's Job, pods and Service: the stack's, then the run's own, then the one that the operator finds them by.
func (b Builder) labels(run *v1.ModelTuning) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, b.Platform.Labels)
	for key, value := range run.Labels {
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		// With this label, the LLM's or the RL agent's Service would send requests to the training pod.
		joinsService := key == contract.AppLabel && !b.Platform.IsTeam(run.Namespace) && slices.Contains(b.Platform.Apps, value)
		if !joinsService && !slices.Contains(takenLabels, key) && !slices.ContainsFunc(takenLabelPrefixes, hasPrefix) {
			labels[key] = value
		}
	}
	labels[contract.RunLabel] = string(run.UID)
	return labels
}
