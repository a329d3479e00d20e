package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

func TestJustEnoughOfTheYoungestRunsGiveWayToAModelThatWakes(t *testing.T) {
	w := newWorld(3)
	w.Platform.MainNamespace = "a"
	for _, name := range []string{"oldest", "middle", "youngest", "of-a-team"} {
		w.add(name, 1, 1).Status.Job = name
	}
	w.Runs[3].Namespace = "b"
	givingWay := func() (names []string) {
		w.Plan(w.Cluster)
		for i := range w.Runs {
			if verdict, _ := w.Verdict(&w.Runs[i]); verdict == PreemptedForModel {
				names = append(names, w.Runs[i].Name)
			}
		}
		return names
	}
	assert.Empty(t, givingWay())

	w.Awake = []Replica{{"gpu", 1}}
	assert.Equal(t, []string{"youngest"}, givingWay())

	// While it saves its checkpoint, no other run is stopped, and it does not get the GPU back.
	w.Runs[2].Status.Job = ""
	w.addPod(1).Labels = map[string]string{contract.RunLabel: "youngest"}
	assert.Empty(t, givingWay())
	w.Pods = nil
	w.addPod(1).Labels = map[string]string{contract.ReservedLabel: "true"}
	assert.Empty(t, givingWay())
	verdict, _ := w.Verdict(&w.Runs[2])
	assert.Equal(t, v1.ReasonWaitingForQuota, verdict.Reason)

	w.Awake, w.Pods = nil, nil
	assert.Empty(t, givingWay())
	verdict, _ = w.Verdict(&w.Runs[2])
	assert.Equal(t, admitted, verdict)
	assert.Zero(t, w.Platform.Namespaces["a"].ReservedGPUs, "a plan must not change the platform")
}

func TestNoRunGivesWayUnlessTheQuotaThenAdmitsTheModel(t *testing.T) {
	w := newWorld(3)
	w.Platform.MainNamespace, w.Awake = "a", []Replica{{"gpu", 2}}
	w.add("run", 1, 1).Status.Job = "run"
	w.addPod(2)
	w.Plan(w.Cluster)
	verdict, _ := w.Verdict(&w.Runs[0])
	assert.NotEqual(t, PreemptedForModel, verdict)
}
