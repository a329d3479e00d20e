package run

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

// A run's data is checked and tokenized in a pod with no GPU, before the run joins either queue. That only saves time
// and money: an attempt that finds no tokens on the volume makes them itself. So a run is never failed for what a CPU
// node lacks.

// maxPreparationRestarts is how often a preparing pod is made again before the run goes on without it.
const maxPreparationRestarts = 10

// notePrepared marks the run as prepared if the pod has done that. The mark is not worth a write of its own: it is stored
// with the queue's first verdict. Until then, each plan and each reconcile reads it from the pod again.
func notePrepared(run *v1.ModelTuning, pod *corev1.Pod, now time.Time) {
	if pod != nil && run.NeedsPreparing() && attempt.Preparation(pod, nil, now).Phase == attempt.Succeeded {
		run.Status.Preparation = v1.PreparationDone
	}
}

// notePreparedRuns does the same for the planner's own copies of the runs.
func notePreparedRuns(cluster admission.Cluster) {
	succeeded := map[string]*corev1.Pod{}
	for i := range cluster.Pods {
		if pod := &cluster.Pods[i]; job.IsPreparation(pod) && pod.Status.Phase == corev1.PodSucceeded {
			succeeded[pod.Labels[contract.RunLabel]] = pod
		}
	}
	for i := range cluster.Runs {
		run := &cluster.Runs[i]
		if pod := succeeded[string(run.UID)]; pod != nil && pod.Name == job.PreparationName(run) {
			notePrepared(run, pod, cluster.Now)
		}
	}
}

// prepare takes the next step of a run that needs preparing.
func (r *runReconciler) prepare(ctx context.Context, owned *objects, verdict admission.Verdict, judged bool) error {
	pod := r.currentPreparation(owned)
	stop, mustStop := r.reasonToStop()
	switch {
	case mustStop:
		r.stop(stop)
		return nil
	case judged && verdict.State == v1.Failed:
		r.wait(verdict)
		return nil
	case pod != nil:
		r.slots.take(r.run, true)
		r.wantsSlot = true
		return r.followPreparation(ctx, pod)
	}
	// The run gets in line before it has a verdict, because the planner wakes runs in no order.
	hasSlot := r.slots.take(r.run, false)
	r.wantsSlot = true
	switch {
	case !judged:
	case r.now.Before(r.nextAttempt):
		r.wakeAt(r.nextAttempt)
	case r.hasLivePods(owned):
		r.wakeAt(r.now.Add(recheckInterval))
	case !hasSlot:
		r.setPreparing("")
	default:
		return r.startPreparation(ctx)
	}
	return nil
}

func (r *runReconciler) currentPreparation(owned *objects) *corev1.Pod {
	for i := range owned.preparations {
		if pod := &owned.preparations[i]; pod.Name == job.PreparationName(r.run) {
			return pod
		}
	}
	return nil
}

// keepsPreparation reports whether a preparing pod is still of use: to do its work or, once it has ended, for its log.
// An ended pod holds nothing. It goes with its run, which also spares the API server two deletions while runs wait to start.
func (r *runReconciler) keepsPreparation(pod *corev1.Pod) bool {
	status := &r.run.Status
	switch {
	case pod.Name != job.PreparationName(r.run):
		return false
	case status.Preparation != "" || status.State.Finished():
		return !attempt.Live(pod, r.now)
	}
	return status.State != v1.Suspended
}

func (r *runReconciler) startPreparation(ctx context.Context) error {
	volume, err := r.volumeAccess(ctx)
	if err != nil {
		return err
	}
	if err = r.createTrainer(ctx); err == nil {
		err = client.IgnoreAlreadyExists(r.client.Create(ctx, r.builder.Preparation(r.run, volume, r.queue.Limits(r.run))))
	}
	switch {
	case err == nil:
		r.setPreparing("")
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err),
		apierrors.IsRequestEntityTooLargeError(err):
		r.skipPreparation(fmt.Sprintf("The API server refuses its pod: %v.", err))
	default:
		r.setPreparing(fmt.Sprintf("The pod can't be created yet: %v.", err))
	}
	r.wakeAt(r.now.Add(recheckInterval))
	return nil
}

func (r *runReconciler) followPreparation(ctx context.Context, pod *corev1.Pod) error {
	events, err := r.eventsAbout(ctx, attempt.Attempt{Pods: []*corev1.Pod{pod}})
	if err != nil {
		return err
	}
	volume, err := r.volumeAccess(ctx)
	if err != nil {
		return err
	}
	outcome := attempt.Preparation(pod, events, r.now)
	outcome.Message = r.withTeamNote(outcome.Message)
	if r.isOutdated(pod, outcome.Phase, volume) {
		r.restartPreparation(v1.ReasonPlatformChanged, "The stack, the run or the volume's node has changed.")
		return nil
	}
	// The pod saw an empty folder in the volume's place, and a volume that was made beforehand may not be empty.
	if outcome.Phase == attempt.Failed && volume.Unbound && strings.Contains(outcome.Message, "the volume") {
		outcome.Phase, outcome.Message = attempt.Incomplete, "It needs a file on the volume, which no pod has mounted yet."
	}
	switch outcome.Phase {
	case attempt.Failed:
		r.setState(v1.Failed, outcome.Reason, outcome.Message)
	case attempt.Errored:
		if r.retry(outcome.Message); !r.run.Status.State.Finished() {
			r.run.Status.PreparationRestarts++
		}
	case attempt.Preempted:
		r.restartPreparation(v1.ReasonPreempted, outcome.Message)
	case attempt.Incomplete:
		r.skipPreparation(outcome.Message)
	case attempt.Starting:
		r.setPreparing(outcome.Message)
		r.wakeAt(r.now.Add(recheckInterval))
	default:
		r.setPreparing("")
		r.skipIfStalled(ctx, pod)
		r.wakeAt(r.now.Add(time.Minute))
	}
	return nil
}

// isOutdated reports whether the pod must be made again, because of a change since it was made.
func (r *runReconciler) isOutdated(pod *corev1.Pod, phase attempt.Phase, volume job.VolumeAccess) bool {
	switch phase {
	// A failure such as ModelTooLarge is void if the run has since been moved to another pool.
	case attempt.Starting, attempt.Failed:
		wanted := r.builder.Preparation(r.run, volume, nil)
		return pod.Annotations[job.SpecAnnotation] != wanted.Annotations[job.SpecAnnotation]
	// Otherwise another node, whose GPUs may be paid for, would wait for the volume until this pod ends.
	case attempt.Training:
		return volume.Node != "" && volume.Node != pod.Spec.NodeName && attempt.Mounts(pod, contract.ClaimName)
	}
	return false
}

// skipIfStalled gives up on a pod that has long shown no sign of work. No deadline of the run's counts yet.
func (r *runReconciler) skipIfStalled(ctx context.Context, pod *corev1.Pod) {
	lastSign := pod.CreationTimestamp.Time
	if r.now.Sub(lastSign) >= stallTimeout {
		tail, err := r.readLog(ctx, pod.Namespace, pod.Name)
		if err != nil {
			return
		}
		lastSign = time.Unix(attempt.Progress(tail).Preparing, 0)
	}
	if r.now.Sub(lastSign) >= stallTimeout {
		r.skipPreparation(fmt.Sprintf("Pod %s read no data in %.0f hours.", pod.Name, stallTimeout.Hours()))
	}
}

// setPreparing says the same whether the run has a pod or waits for a slot, which saves a write for each run.
func (r *runReconciler) setPreparing(obstacle string) {
	message := fmt.Sprintf("Its data is checked and tokenized on CPU, in pod %s, before it joins the queue. ",
		job.PreparationName(r.run))
	if obstacle == "" {
		obstacle = fmt.Sprintf("A namespace prepares %d runs at a time.", preparationSlots)
	}
	r.setState(v1.Pending, v1.ReasonPreparing, message+obstacle)
}

func (r *runReconciler) restartPreparation(reason, cause string) {
	status := &r.run.Status
	if status.PreparationRestarts >= maxPreparationRestarts {
		r.skipPreparation(fmt.Sprintf("%d pods were stopped. The last: %s", status.PreparationRestarts+1, cause))
		return
	}
	status.PreparationRestarts++
	r.restart(reason, cause+" Its data is prepared in a new pod, and no retry is used.",
		time.Duration(status.PreparationRestarts)*time.Second)
}

func (r *runReconciler) skipPreparation(cause string) {
	r.run.Status.Preparation, r.wantsSlot = v1.PreparationSkipped, false
	r.setState(v1.Pending, v1.ReasonPreparing,
		"Its data could not be prepared on CPU, so its first attempt will do that. "+cause)
}

func (r *runReconciler) volumeAccess(ctx context.Context) (job.VolumeAccess, error) {
	return attempt.VolumeAccess(ctx, r.client, r.run.Namespace, r.now, job.IsPreparation)
}
