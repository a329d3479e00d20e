package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "gke-gpu-platform/operator/api/v1"
)

const (
	// Only this many runs at the front of a line name the holders. If all did, each run that ends
	// would rewrite the status of every run that waits.
	frontOfLine = 10
	// Holders named in one message.
	namedHolders = 5
)

var farBack = fmt.Sprintf("At least %d older runs wait for the same GPUs. The oldest of them say who holds those.", frontOfLine)

type holder struct{ namespace, name string }

// line is the holders of a quota or a pool, and how many runs so far wait for it.
type line struct {
	held    map[holder]int
	waiting int
}

func (l *line) hold(by holder, gpus int) {
	if l.held == nil {
		l.held = map[holder]int{}
	}
	if gpus > 0 {
		l.held[by] += gpus
	}
}

// join puts a run at the back of the line. The whole, such as "the quota", has size GPUs.
func (l *line) join(run *v1.ModelTuning, reason, whole string, size int) Verdict {
	l.waiting++
	if l.waiting > frontOfLine {
		return Verdict{v1.Queued, reason, farBack}
	}
	message := fmt.Sprintf("Needs %s; %s has %d, held by %s.", gpuCount(run.Spec.TotalGPUs()), whole, size, l.holders(run.Namespace))
	if l.waiting > 1 {
		message += " Older runs go first."
	}
	return Verdict{v1.Queued, reason, message}
}

// holders does not show one team the names of another's runs.
func (l *line) holders(viewer string) string {
	held := map[string]int{}
	for by, gpus := range l.held {
		if by.namespace != viewer && by.name != deployments {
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
