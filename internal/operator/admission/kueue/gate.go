// Package kueue has all that the operator knows of Kueue: the gate that hands it runs' Jobs, the queues that it is
// given, and the clean-up after a stack has left it. The operator needs none of Kueue's kinds in order to start.
package kueue

import (
	"context"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueuev1 "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/admission"
)

const (
	// priorityLabel names a Job's WorkloadPriorityClass.
	priorityLabel = contract.KueueLabelPrefix + "priority-class"
	// Kueue gives admittedLabel to the pods of the Jobs that it has admitted, and jobLabel to each Job's Workload.
	admittedLabel, jobLabel = contract.KueueLabelPrefix + "local-queue-name", contract.KueueLabelPrefix + "job-uid"
	// ownLabel marks the Jobs that the operator has handed to Kueue, their pods, and the queues that it has made.
	ownLabel = "myorg.example.com/kueue"

	// preemptionDelay gives Kueue time to make room for a high run by taking back a loan. It also keeps a run that has
	// been stopped from getting its own GPUs back: Kueue looks at a new Job at once, but at one that waits a second later.
	preemptionDelay = 5 * time.Second
)

// Gate creates a suspended Job as soon as a run is in line. Kueue starts the Job.
type Gate struct{ *Queues }

// Options leaves the order to Kueue.
func (Gate) Options() admission.Options { return admission.Options{PreemptionDelay: preemptionDelay} }

// Planned gives Kueue the GPUs that the plan leaves to it.
func (g Gate) Planned(cluster admission.Cluster) { g.setShares(sharesOf(cluster)) }

// WantsJob is true for every run that could start if others left it room.
func (Gate) WantsJob(verdict admission.Verdict) bool { return verdict.InLine() }

// Mark makes the Job wait until Kueue admits it.
func (g Gate) Mark(next *batchv1.Job, run *v1.ModelTuning) {
	next.Labels[contract.QueueLabel] = g.platform.Kueue.Queue
	next.Labels[priorityLabel] = priorityClassOf(run.Spec.Rank(), run.Status.Attempts > 0).name
	next.Labels[ownLabel], next.Spec.Template.Labels[ownLabel] = "true", "true"
	next.Spec.Suspend = new(true)
	// If Kueue stops the Job and admits it again at once, the new pod must wait while the old one saves its checkpoint.
	next.Spec.PodReplacementPolicy = new(batchv1.Failed)
}

// ExplainWait points to the Job's Workload.
func (Gate) ExplainWait(waiting *batchv1.Job) string {
	return fmt.Sprintf("Kueue has not admitted Job %s. If that lasts, see kubectl describe workloads -n %s, "+
		"and check that Kueue runs.", waiting.Name, waiting.Namespace)
}

// ExplainSuspension reads the Job's Workload.
func (g Gate) ExplainSuspension(ctx context.Context, suspended *batchv1.Job) (admission.Suspension, error) {
	var workloads kueuev1.WorkloadList
	err := g.live.List(ctx, &workloads, client.InNamespace(suspended.Namespace), client.MatchingLabels{jobLabel: string(suspended.UID)})
	// An update that leaves Kueue takes away the right to read Workloads, and then their kind.
	if err != nil && !apierrors.IsForbidden(err) && !isUnknownKind(err) {
		return admission.Suspension{}, err
	}
	cause, unstarted := "Kueue gives no cause", false
	for _, workload := range workloads.Items {
		conditions := workload.Status.Conditions
		if preempted := meta.FindStatusCondition(conditions, kueuev1.WorkloadPreempted); preempted != nil && reclaims[preempted.Reason] != "" {
			return admission.Suspension{Reclaimed: true, Message: reclaims[preempted.Reason]}, nil
		}
		if evicted := meta.FindStatusCondition(conditions, kueuev1.WorkloadEvicted); evicted != nil {
			cause = "Kueue says: " + strings.TrimSuffix(evicted.Message, ".")
			unstarted = evicted.Reason == kueuev1.WorkloadEvictedByPodsReadyTimeout
		}
	}
	return admission.Suspension{Unstarted: unstarted, Message: fmt.Sprintf("Job %s was suspended (%s).", suspended.Name, cause)}, nil
}

var reclaims = map[string]string{
	kueuev1.InCohortReclamationReason: "Its GPUs were borrowed, and the team that is guaranteed them wants them back.",
	kueuev1.InCohortFairSharingReason: "Its GPUs were borrowed, and another team that waits has less than its fair share.",
}

// Manages reports whether Kueue decides when the Job is suspended. The Job may be from before a change of queue.
func Manages(job *batchv1.Job) bool { return job.Labels[ownLabel] != "" }

// priorityClass is one of the WorkloadPriorityClasses that order runs' Jobs.
type priorityClass struct {
	name  string
	value int32
}

// priorityClassOf gives a normal run's first Job the value 0, which a plain Job has too. Kueue orders Jobs of one value by
// their age, and each attempt is a new Job. So a run that has started before gets a little more, or it would lose its place.
func priorityClassOf(rank int, startedBefore bool) priorityClass {
	class := priorityClass{"gpu-platform-" + [...]string{"low", "normal", "high"}[rank-v1.Low], 100 * int32(rank)}
	if startedBefore {
		return priorityClass{class.name + "-resumed", class.value + 1}
	}
	return class
}
