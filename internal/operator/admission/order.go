package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/api/v1"
)

// position is a place in the line. Each run earns its namespace one, by its age.
type position struct {
	created         time.Time
	order           int64
	name, namespace string
	rank            int
}

func positionOf(run *v1.ModelTuning) position {
	return position{run.CreationTimestamp.Time, run.QueueOrder(), run.Name, run.Namespace, run.Spec.Rank()}
}

func (a position) compare(b position) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.order, b.order), cmp.Compare(a.name, b.name), cmp.Compare(a.namespace, b.namespace))
}

// Place is a run's place among the runs of its own namespace.
type Place struct{ position position }

// PlaceOf returns the run's place.
func PlaceOf(run *v1.ModelTuning) Place { return Place{positionOf(run)} }

// Compare puts the higher priority first, and then the older run.
func (a Place) Compare(b Place) int {
	return cmp.Or(b.position.rank-a.position.rank, a.position.compare(b.position))
}

// startedEarly holds the positions of the runs that have started before an older and lower run of their namespace, which still
// waits. They have used that run's turn. Without this record, one old run would let its team's new ones go first for ever.
type startedEarly map[types.UID]position

func (o startedEarly) with(started []*v1.ModelTuning) startedEarly {
	all := startedEarly{}
	maps.Copy(all, o)
	for _, run := range started {
		all[run.UID] = positionOf(run)
	}
	return all
}

// inOrder sorts the waiting runs. Namespaces take turns by the ages of their runs, and priority only says which of a
// namespace's runs gets its next turn. It also returns those of the started runs that started early.
func inOrder(waiting []*v1.ModelTuning, started startedEarly) ([]*v1.ModelTuning, startedEarly) {
	type group struct {
		namespace string
		rank      int
	}
	runs, positions, oldest := map[string][]*v1.ModelTuning{}, map[string][]position{}, map[group]position{}
	isWaiting := make(map[types.UID]bool, len(waiting))
	for _, run := range waiting {
		t := positionOf(run)
		runs[t.namespace], positions[t.namespace], isWaiting[run.UID] = append(runs[t.namespace], run), append(positions[t.namespace], t), true
		if first, found := oldest[group{t.namespace, t.rank}]; !found || t.compare(first) < 0 {
			oldest[group{t.namespace, t.rank}] = t
		}
	}
	kept := startedEarly{}
	for uid, t := range started {
		for rank := v1.Low; rank < t.rank && !isWaiting[uid]; rank++ {
			if first, found := oldest[group{t.namespace, rank}]; found && first.compare(t) < 0 {
				kept[uid], positions[t.namespace] = t, append(positions[t.namespace], t)
				break
			}
		}
	}

	given := make(map[*v1.ModelTuning]position, len(waiting))
	for namespace, own := range runs {
		slices.SortFunc(own, func(a, b *v1.ModelTuning) int { return PlaceOf(a).Compare(PlaceOf(b)) })
		earned := slices.SortedFunc(slices.Values(positions[namespace]), position.compare)
		for i, t := range earned[len(earned)-len(own):] {
			given[own[i]] = t
		}
	}
	return slices.SortedFunc(slices.Values(waiting), func(a, b *v1.ModelTuning) int { return given[a].compare(given[b]) }), kept
}
