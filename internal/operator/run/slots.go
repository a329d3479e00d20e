package run

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/admission"
)

// preparationSlots is how many runs of one namespace are prepared at a time. The CPU nodes are few, and every team
// needs them, so one team's sweep must not fill them.
const preparationSlots = 4

// slots decides which runs may have a preparing pod. It is kept in memory. After a restart of the operator, the runs
// that have a pod take their slots again, so a namespace may have too many pods for a while.
type slots struct {
	mutex       sync.Mutex
	byNamespace map[string]*namespaceSlots
}

type namespaceSlots struct {
	holders map[string]bool
	waiting map[string]admission.Place
}

// take reports whether the run has a slot. If none is free, the run gets in line, unless it has a pod already.
func (s *slots) take(run *v1.ModelTuning, hasPod bool) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.byNamespace == nil {
		s.byNamespace = map[string]*namespaceSlots{}
	}
	own := s.byNamespace[run.Namespace]
	if own == nil {
		own = &namespaceSlots{map[string]bool{}, map[string]admission.Place{}}
		s.byNamespace[run.Namespace] = own
	}
	if !hasPod && !own.holders[run.Name] && len(own.holders) >= preparationSlots {
		own.waiting[run.Name] = admission.PlaceOf(run)
		return false
	}
	own.holders[run.Name] = true
	delete(own.waiting, run.Name)
	return true
}

// release frees the run's slot or its place in line. It returns the name of the run that gets the slot, or "".
func (s *slots) release(run types.NamespacedName) (next string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	own := s.byNamespace[run.Namespace]
	if own == nil {
		return ""
	}
	delete(own.holders, run.Name)
	delete(own.waiting, run.Name)
	if len(own.waiting) == 0 || len(own.holders) >= preparationSlots {
		return ""
	}
	next = slices.MinFunc(slices.Collect(maps.Keys(own.waiting)), func(a, b string) int {
		return own.waiting[a].Compare(own.waiting[b])
	})
	own.holders[next] = true
	delete(own.waiting, next)
	return next
}

// releaseSlot passes the run's slot on, if it has one, and wakes the run that gets it.
func (r *reconciler) releaseSlot(ctx context.Context, run types.NamespacedName) {
	if next := r.slots.release(run); next != "" {
		r.wakeRun(ctx, types.NamespacedName{Namespace: run.Namespace, Name: next})
	}
}
