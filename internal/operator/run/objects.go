package run

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/admission/kueue"
	"gke-gpu-platform/internal/operator/attempt"
	"gke-gpu-platform/internal/operator/job"
)

// withDependents deletes a Job's pods with it. By default they would keep running.
var withDependents = client.PropagationPolicy(metav1.DeletePropagationBackground)

// objects is the Jobs and pods of all of a run's attempts, and the pods that prepare its data.
type objects struct {
	jobs         batchv1.JobList
	pods         corev1.PodList
	preparations []corev1.Pod
}

func (r *runReconciler) list(ctx context.Context, from client.Reader, ofRun client.ListOption) (*objects, error) {
	owned, namespace := &objects{}, client.InNamespace(r.run.Namespace)
	// List the pods first. A pod is only removed after its Job has counted it, so none is missed by both lists.
	for _, into := range []client.ObjectList{&owned.pods, &owned.jobs} {
		if err := from.List(ctx, into, namespace, ofRun); err != nil {
			return nil, err
		}
	}
	all := owned.pods.Items
	owned.pods.Items = nil
	for i := range all {
		if job.IsPreparation(&all[i]) {
			owned.preparations = append(owned.preparations, all[i])
		} else {
			owned.pods.Items = append(owned.pods.Items, all[i])
		}
	}
	return owned, nil
}

// hasLivePods reports whether any pod of the run may still write to its folder.
func (r *runReconciler) hasLivePods(owned *objects) bool {
	live := func(pod corev1.Pod) bool { return attempt.Live(&pod, r.now) }
	return slices.ContainsFunc(owned.pods.Items, live) || slices.ContainsFunc(owned.preparations, live)
}

func (r *runReconciler) currentAttempt(owned *objects) attempt.Attempt {
	a := attempt.Attempt{Run: r.run, Now: r.now}
	for i := range owned.jobs.Items {
		if owned.jobs.Items[i].Name == r.run.Status.Job {
			a.Job = &owned.jobs.Items[i]
		}
	}
	for i := range owned.pods.Items {
		if pod := &owned.pods.Items[i]; a.Job != nil && metav1.IsControlledBy(pod, a.Job) {
			a.Pods = append(a.Pods, pod)
		} else if r.orphaned(pod) {
			a.Orphaned = true
		}
	}
	// The cache lists pods in any order. Sort them, so that the status always names the same pod.
	slices.SortFunc(a.Pods, func(x, y *corev1.Pod) int { return strings.Compare(x.Name, y.Name) })
	return a
}

func (r *runReconciler) eventsAbout(ctx context.Context, a attempt.Attempt) (events []corev1.Event, err error) {
	var subjects []types.UID
	if a.Job != nil {
		subjects = append(subjects, a.Job.UID)
	}
	for _, pod := range a.Pods {
		subjects = append(subjects, pod.UID)
	}
	for _, uid := range subjects {
		var list corev1.EventList
		if err := r.client.List(ctx, &list, client.InNamespace(r.run.Namespace), client.MatchingFields{bySubject: string(uid)}); err != nil {
			return nil, err
		}
		events = append(events, list.Items...)
	}
	return events, nil
}

// createTrainer creates the ConfigMap with the trainer's files.
func (r *runReconciler) createTrainer(ctx context.Context) error {
	// The operator may not read ConfigMaps, so it can't check for this one. It creates it again, unless it just did.
	// The ConfigMap is large, so runs that start together share one request.
	_, err, _ := r.trainerCreations.Do(r.run.Namespace, func() (any, error) {
		if last, found := r.trainerCreatedAt.Load(r.run.Namespace); !found || r.now.Sub(last.(time.Time)) > recheckInterval {
			trainer := r.builder.Trainer.DeepCopy()
			trainer.Namespace = r.run.Namespace
			if err := r.client.Create(ctx, trainer); client.IgnoreAlreadyExists(err) != nil {
				return nil, err
			}
			r.trainerCreatedAt.Store(r.run.Namespace, r.now)
		}
		return nil, nil
	})
	return err
}

// create creates the ConfigMap and the Service that the Job's pods need, and then the Job.
func (r *runReconciler) create(ctx context.Context, wanted *batchv1.Job) error {
	if err := r.createTrainer(ctx); err != nil {
		return err
	}
	if r.run.Spec.Nodes > 1 {
		if err := r.client.Create(ctx, r.builder.Service(r.run)); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, wanted))
}

// deleteLeftovers deletes the Jobs of earlier attempts, the pods that have lost their Job, and preparing pods of no use.
func (r *runReconciler) deleteLeftovers(ctx context.Context, owned *objects) (err error) {
	for i := range owned.jobs.Items {
		if earlier := &owned.jobs.Items[i]; earlier.Name != r.run.Status.Job && !r.isNextJob(earlier) && earlier.DeletionTimestamp == nil {
			err = errors.Join(err, client.IgnoreNotFound(r.client.Delete(ctx, earlier, withDependents)))
		}
	}
	for i := range owned.pods.Items {
		if pod := &owned.pods.Items[i]; r.orphaned(pod) && pod.DeletionTimestamp == nil {
			err = errors.Join(err, client.IgnoreNotFound(r.client.Delete(ctx, pod)))
		}
	}
	for i := range owned.preparations {
		if pod := &owned.preparations[i]; !r.keepsPreparation(pod) && pod.DeletionTimestamp == nil {
			err = errors.Join(err, client.IgnoreNotFound(r.client.Delete(ctx, pod)))
		}
	}
	return err
}

// orphaned reports whether `kubectl delete job --cascade=orphan` has left the pod running with nothing to stop it.
func (r *runReconciler) orphaned(pod *corev1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod) == nil && attempt.Live(pod, r.now)
}

// cleanUpFinished frees what a finished run still holds, and deletes the run when its time to live is over.
func (r *runReconciler) cleanUpFinished(ctx context.Context, last *batchv1.Job) error {
	// Deleting a run takes its adapter out of service.
	isServed := r.run.Spec.ServeAs != "" && r.run.Status.State == v1.Succeeded
	expires := after(r.run.Status.CompletionTime, r.run.Spec.TTLSecondsAfterFinished)
	if !isServed {
		r.wakeAt(expires)
	}
	if !isServed && !expires.IsZero() && !r.now.Before(expires) {
		// The runs that start from this one need a moment to learn where its result is.
		if followers, err := r.waitingFor(ctx, r.run); err != nil || len(followers) > 0 {
			r.wakeAt(r.now.Add(recheckInterval))
			return err
		}
		return client.IgnoreNotFound(r.client.Delete(ctx, r.run, withDependents, client.Preconditions{UID: &r.run.UID}))
	}
	if job.IsSuspended(last) && kueue.Manages(last) {
		return r.withdraw(ctx, last) // Kueue would start it again.
	}
	if r.run.Status.State == v1.Succeeded || last == nil || jobStopped(last) {
		return nil
	}
	// Suspending stops the live pods and, unlike deleting, keeps the failed one's log.
	patch := `{"spec":{"suspend":true}}`
	if kueue.Manages(last) {
		patch = `{"spec":{"activeDeadlineSeconds":1}}` // This does the same, and Kueue does not undo it.
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, last, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func jobStopped(j *batchv1.Job) bool {
	return job.IsSuspended(j) || j.Spec.ActiveDeadlineSeconds != nil || j.Status.Failed+j.Status.Succeeded >= *j.Spec.Completions
}
