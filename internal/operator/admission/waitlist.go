package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "gke-gpu-platform/api/v1"
)

const (
	// Only this many runs at the front of a list say who holds the GPUs. If all did, each run that ends would rewrite
	// the status of every run that waits.
	frontOfList = 10
	// A message names at most this many holders.
	namedHolders = 5
)

var backOfListMessage = fmt.Sprintf("At least %d older runs wait for the same GPUs. The oldest of them say who holds those.", frontOfList)

type holder struct{ namespace, name string }

// waitList records who holds the GPUs of one quota or pool, and how many runs wait for them.
type waitList struct {
	held    map[holder]int
	waiting int
}

func (w *waitList) hold(by holder, gpus int) {
	if w.held == nil {
		w.held = map[holder]int{}
	}
	if gpus > 0 {
		w.held[by] += gpus
	}
}

// join puts a run at the back of the list. Its message says that subject, such as "the quota", has size GPUs.
func (w *waitList) join(run *v1.ModelTuning, reason, subject string, size int, oldestFirst bool) Verdict {
	w.waiting++
	if w.waiting > frontOfList {
		return Verdict{v1.Queued, reason, backOfListMessage}
	}
	message := fmt.Sprintf("Needs %s; %s has %d, held by %s.", gpuCount(run.Spec.TotalGPUs()), subject, size, w.holders(run.Namespace))
	if w.waiting > 1 && oldestFirst {
		message += " Older runs go first."
	}
	return Verdict{v1.Queued, reason, message}
}

// holders lists who holds the GPUs, largest first. It hides the names of runs outside the viewer's namespace.
func (w *waitList) holders(viewer string) string {
	held := map[string]int{}
	for by, gpus := range w.held {
		if by.namespace != viewer && by.name != stackDeployments {
			by.name = "other namespaces"
		}
		held[by.name] += gpus
	}
	names := slices.SortedFunc(maps.Keys(held), func(a, b string) int { return cmp.Or(held[b]-held[a], cmp.Compare(a, b)) })
	var parts []string
	for _, name := range names[:min(len(names), namedHolders)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", name, held[name]))
	}
	if len(names) > namedHolders {
		parts = append(parts, fmt.Sprintf("and %d more", len(names)-namedHolders))
	}
	return strings.Join(parts, ", ")
}

func gpuCount(n int) string {
	if n == 1 {
		return "1 GPU"
	}
	return fmt.Sprintf("%d GPUs", n)
}
