package admission

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
)

// Standing is how good a right some work has to stay when its GPUs are wanted.
type Standing struct{ turn turn }

// StandingOfRun goes by the run's priority, and then by its age.
func StandingOfRun(run *v1.ModelTuning) Standing { return Standing{turnOf(run)} }

// StandingOfPod is for a pod that is no run's. It is above every run's, since only runs are known to save their work.
func StandingOfPod(pod *metav1.ObjectMeta) Standing {
	return Standing{turn{created: pod.CreationTimestamp.Time, name: pod.Name, namespace: pod.Namespace, rank: v1.High + 1}}
}

// Compare is negative if s should go before other: the lowest priority goes first, and then the youngest.
func (s Standing) Compare(other Standing) int {
	return cmp.Or(s.turn.rank-other.turn.rank, other.turn.compare(s.turn))
}

// Victims chooses the candidates that must go, in the order of their standing. It spares each that is not needed,
// and chooses none if even all of them would not be enough.
func Victims[T comparable](candidates []T, standing func(T) Standing, enough func(going []T) bool) []T {
	if !enough(candidates) {
		return nil
	}
	going := slices.SortedFunc(slices.Values(candidates), func(a, b T) int { return standing(a).Compare(standing(b)) })
	for i := len(going) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(going), i, i+1); enough(fewer) {
			going = fewer
		}
	}
	return going
}
