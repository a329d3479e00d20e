package admission

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
)

// EvictionOrder says which work goes first when its GPUs are wanted.
type EvictionOrder struct{ position position }

// EvictionOrderOfRun goes by the run's priority, and then by its age.
func EvictionOrderOfRun(run *v1.ModelTuning) EvictionOrder { return EvictionOrder{positionOf(run)} }

// EvictionOrderOfPod is for a pod that is no run's. It is above every run's, since only runs are known to save their work.
func EvictionOrderOfPod(pod *metav1.ObjectMeta) EvictionOrder {
	return EvictionOrder{position{created: pod.CreationTimestamp.Time, name: pod.Name, namespace: pod.Namespace, rank: v1.High + 1}}
}

// Compare is negative if s should go before other: the lowest priority goes first, and then the youngest.
func (s EvictionOrder) Compare(other EvictionOrder) int {
	return cmp.Or(s.position.rank-other.position.rank, other.position.compare(s.position))
}

// Victims chooses the candidates that must go, in their order of eviction. It spares each that is not needed,
// and chooses none if even all of them would not be enough.
func Victims[T comparable](candidates []T, orderOf func(T) EvictionOrder, enough func(going []T) bool) []T {
	if !enough(candidates) {
		return nil
	}
	going := slices.SortedFunc(slices.Values(candidates), func(a, b T) int { return orderOf(a).Compare(orderOf(b)) })
	for i := len(going) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(going), i, i+1); enough(fewer) {
			going = fewer
		}
	}
	return going
}
