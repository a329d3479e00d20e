package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

// Outranked is the verdict on a started low run whose GPUs a high run of its namespace needs.
var Outranked = Verdict{v1.Queued, v1.ReasonOutranked,
	"A run with priority high needs the GPUs. This one goes on from its last checkpoint when there is room, and no retry is used."}

// outranked returns the fewest and youngest low runs whose going lets high runs of their own namespace start.
// This is not left to another queue, whose own preemption would also let a high run stop a normal one.
func outranked(cluster Cluster, holders, waiters []*v1.ModelTuning, ahead startedEarly) (victims []*v1.ModelTuning) {
	urgent, low := map[string][]*v1.ModelTuning{}, map[string][]*v1.ModelTuning{}
	for _, run := range waiters {
		if run.Spec.Rank() == v1.High && cluster.mayPreempt(run) {
			urgent[run.Namespace] = append(urgent[run.Namespace], run)
		}
	}
	for _, run := range holders {
		if run.Spec.Rank() == v1.Low && run.Spec.GPUs > 0 && run.Status.Job != "" && urgent[run.Namespace] != nil {
			low[run.Namespace] = append(low[run.Namespace], run)
		}
	}
	for namespace, stopped := range low {
		line := waiters
		if !cluster.StrictOrder {
			line = urgent[namespace]
		}
		starts := func(stopped []*v1.ModelTuning) int {
			return cluster.highStarts(namespace, holders, line, stopped, ahead)
		}
		most := starts(stopped)
		if most > starts(nil) {
			victims = append(victims, Victims(stopped, EvictionOrderOfRun, func(going []*v1.ModelTuning) bool { return starts(going) >= most })...)
		}
	}
	return victims
}

func (c Cluster) mayPreempt(run *v1.ModelTuning) bool {
	return c.PreemptionDelay == 0 ||
		run.Status.State == v1.Queued && run.Status.Timestamp != nil && c.Now.Sub(run.Status.Timestamp.Time) >= c.PreemptionDelay
}

// highStarts counts the namespace's high runs that would start if the stopped runs went back into the line.
func (c Cluster) highStarts(namespace string, holders, line, stopped []*v1.ModelTuning, ahead startedEarly) (starts int) {
	// The pods of a run that has already given way are not counted, or another would be stopped while they save their checkpoint.
	c.Pods = slices.DeleteFunc(slices.Clone(c.Pods), func(pod corev1.Pod) bool { return pod.Labels[contract.RunLabel] != "" })
	c.StrictOrder = true // This makes judge admit the runs in their order.
	usage := newGPUUsage(c, without(holders, stopped...))
	line, _ = inOrder(slices.Concat(line, stopped), ahead)
	for _, run := range line {
		if usage.judge(run) == admitted && run.Namespace == namespace && run.Spec.Rank() == v1.High {
			starts++
		}
	}
	return starts
}

func without(runs []*v1.ModelTuning, dropped ...*v1.ModelTuning) []*v1.ModelTuning {
	return slices.DeleteFunc(slices.Clone(runs), func(run *v1.ModelTuning) bool { return slices.Contains(dropped, run) })
}
