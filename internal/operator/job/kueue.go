package job

import (
	batchv1 "k8s.io/api/batch/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

const (
	// KueueGroup is Kueue's API group, and the prefix of its labels.
	KueueGroup = "kueue.x-k8s.io"
	// PriorityLabel names a Job's WorkloadPriorityClass.
	PriorityLabel = KueueGroup + "/priority-class"
	// KueueLabel marks the Jobs that the operator has handed to Kueue, and their pods.
	KueueLabel = "myorg.example.com/kueue"
	// PoolAnnotation holds the pool that such a Job asks for.
	PoolAnnotation = "myorg.example.com/pool"
)

// PriorityClass is one of the WorkloadPriorityClasses that order runs' Jobs.
type PriorityClass struct {
	Name  string
	Value int
}

// PriorityClassOf gives a normal run's first Job the value 0, which a plain Job has too. Kueue orders Jobs of one value by
// their age, and each attempt is a new Job. So a run that has started before gets a little more, or it would lose its place.
func PriorityClassOf(rank int, startedBefore bool) PriorityClass {
	class := PriorityClass{"gpu-platform-" + [...]string{"low", "normal", "high"}[rank-v1.Low], 100 * rank}
	if startedBefore {
		return PriorityClass{class.Name + "-resumed", class.Value + 1}
	}
	return class
}

// handToKueue makes the Job wait until Kueue admits it.
func handToKueue(job *batchv1.Job, run *v1.ModelTuning, queue string) {
	job.Labels[contract.QueueLabel], job.Labels[PriorityLabel] = queue, PriorityClassOf(run.Spec.Rank(), run.Status.Attempts > 0).Name
	job.Labels[KueueLabel], job.Spec.Template.Labels[KueueLabel] = "true", "true"
	job.Annotations[PoolAnnotation] = run.CurrentPool()
	job.Spec.Suspend = new(true)
	// If Kueue stops the Job and admits it again at once, the new pod must wait while the old one saves its checkpoint.
	job.Spec.PodReplacementPolicy = new(batchv1.Failed)
}

// HeldByKueue reports whether Kueue has not admitted a run's Job, or has stopped it.
func HeldByKueue(job *batchv1.Job) bool {
	return job != nil && job.Labels[KueueLabel] != "" && job.Spec.Suspend != nil && *job.Spec.Suspend
}
