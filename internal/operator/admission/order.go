package admission

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/api/v1"
)

// Order ranks the runs that were created in the same second. It is the resource version at which the operator first saw
// the run, which the status then keeps. If that version is not a number, Order is 0 and names decide.
func Order(run *v1.ModelTuning) int64 {
	if run.Status.QueueOrder != 0 {
		return run.Status.QueueOrder
	}
	version, _ := strconv.ParseInt(run.ResourceVersion, 10, 64)
	return version
}

// turn is a place in the line. Each run earns its namespace one, by its age.
type turn struct {
	created         time.Time
	order           int64
	name, namespace string
	rank            int
}

func turnOf(run *v1.ModelTuning) turn {
	return turn{run.CreationTimestamp.Time, Order(run), run.Name, run.Namespace, run.Spec.Rank()}
}

func (a turn) compare(b turn) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.order, b.order), cmp.Compare(a.name, b.name), cmp.Compare(a.namespace, b.namespace))
}

// Place is a run's place among the runs of its own namespace.
type Place struct{ turn turn }

// PlaceOf returns the run's place.
func PlaceOf(run *v1.ModelTuning) Place { return Place{turnOf(run)} }

// Compare puts the higher priority first, and then the older run.
func (a Place) Compare(b Place) int { return cmp.Or(b.turn.rank-a.turn.rank, a.turn.compare(b.turn)) }

// overtakers holds the turns of the runs that have started before an older and lower run of their namespace, which still
// waits. They have used that run's turn. Without this record, one old run would let its team's new ones go first for ever.
type overtakers map[types.UID]turn

func (o overtakers) with(started []*v1.ModelTuning) overtakers {
	all := overtakers{}
	maps.Copy(all, o)
	for _, run := range started {
		all[run.UID] = turnOf(run)
	}
	return all
}

// inOrder sorts the waiting runs. Namespaces take turns by the ages of their runs, and priority only says which of a
// namespace's runs gets its next turn. It also returns those of the started runs that are overtakers.
func inOrder(waiting []*v1.ModelTuning, started overtakers) ([]*v1.ModelTuning, overtakers) {
	type group struct {
		namespace string
		rank      int
	}
	runs, turns, oldest := map[string][]*v1.ModelTuning{}, map[string][]turn{}, map[group]turn{}
	isWaiting := make(map[types.UID]bool, len(waiting))
	for _, run := range waiting {
		t := turnOf(run)
		runs[t.namespace], turns[t.namespace], isWaiting[run.UID] = append(runs[t.namespace], run), append(turns[t.namespace], t), true
		if first, found := oldest[group{t.namespace, t.rank}]; !found || t.compare(first) < 0 {
			oldest[group{t.namespace, t.rank}] = t
		}
	}
	kept := overtakers{}
	for uid, t := range started {
		for rank := v1.Low; rank < t.rank && !isWaiting[uid]; rank++ {
			if first, found := oldest[group{t.namespace, rank}]; found && first.compare(t) < 0 {
				kept[uid], turns[t.namespace] = t, append(turns[t.namespace], t)
				break
			}
		}
	}

	given := make(map[*v1.ModelTuning]turn, len(waiting))
	for namespace, own := range runs {
		slices.SortFunc(own, func(a, b *v1.ModelTuning) int { return PlaceOf(a).Compare(PlaceOf(b)) })
		earned := slices.SortedFunc(slices.Values(turns[namespace]), turn.compare)
		for i, t := range earned[len(earned)-len(own):] {
			given[own[i]] = t
		}
	}
	return slices.SortedFunc(slices.Values(waiting), func(a, b *v1.ModelTuning) int { return given[a].compare(given[b]) }), kept
}
