package controller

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

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/attempt"
	"gke-gpu-platform/operator/job"
)

// A Job's pods outlive it by default.
var withDependents = client.PropagationPolicy(metav1.DeletePropagationBackground)

// objects is the Jobs and pods of all of a run's attempts.
type objects struct {
	jobs batchv1.JobList
	pods corev1.PodList
}

func (p *pass) list(ctx context.Context, from client.Reader, ofRun client.ListOption) (*objects, error) {
	owned, namespace := &objects{}, client.InNamespace(p.run.Namespace)
	// Pods first: by the time one is gone, its Job has counted it.
	return owned, errors.Join(from.List(ctx, &owned.pods, namespace, ofRun), from.List(ctx, &owned.jobs, namespace, ofRun))
}

func (p *pass) attemptIn(owned *objects) attempt.Attempt {
	a := attempt.Attempt{Run: p.run, Now: p.now}
	for i := range owned.jobs.Items {
		if owned.jobs.Items[i].Name == p.run.Status.Job {
			a.Job = &owned.jobs.Items[i]
		}
	}
	for i := range owned.pods.Items {
		if pod := &owned.pods.Items[i]; a.Job != nil && metav1.IsControlledBy(pod, a.Job) {
			a.Pods = append(a.Pods, pod)
		} else if p.orphaned(pod) {
			a.Orphaned = true
		}
	}
	// The cache lists in any order, and the message should not change with it.
	slices.SortFunc(a.Pods, func(x, y *corev1.Pod) int { return strings.Compare(x.Name, y.Name) })
	return a
}

func (p *pass) eventsAbout(ctx context.Context, a attempt.Attempt) (events []corev1.Event, err error) {
	subjects := []types.UID{a.Job.UID}
	for _, pod := range a.Pods {
		subjects = append(subjects, pod.UID)
	}
	for _, uid := range subjects {
		var list corev1.EventList
		if err := p.client.List(ctx, &list, client.InNamespace(p.run.Namespace), client.MatchingFields{bySubject: string(uid)}); err != nil {
			return nil, err
		}
		events = append(events, list.Items...)
	}
	return events, nil
}

// create makes a Job, after what its pods need.
func (p *pass) create(ctx context.Context, wanted *batchv1.Job) error {
	// The operator may not read ConfigMaps, so it creates this one blind; but not for each of a burst of runs.
	if last, found := p.trainerShipped.Load(p.run.Namespace); !found || p.now.Sub(last.(time.Time)) > recheckInterval {
		trainer := p.builder.Trainer.DeepCopy()
		trainer.Namespace = p.run.Namespace
		if err := p.client.Create(ctx, trainer); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		p.trainerShipped.Store(p.run.Namespace, p.now)
	}
	if p.run.Spec.Nodes > 1 {
		if err := p.client.Create(ctx, job.Service(p.run)); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return client.IgnoreAlreadyExists(p.client.Create(ctx, wanted))
}

func (p *pass) deleteEarlierJobs(ctx context.Context, owned *objects) error {
	for i := range owned.jobs.Items {
		earlier := &owned.jobs.Items[i]
		if earlier.Name == p.run.Status.Job || earlier.DeletionTimestamp != nil {
			continue
		}
		if err := p.client.Delete(ctx, earlier, withDependents); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// orphaned finds a pod that `kubectl delete job --cascade=orphan` has left training, where nothing would ever stop it.
func (p *pass) orphaned(pod *corev1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod) == nil && attempt.Live(pod, p.now)
}

func (p *pass) deleteOrphans(ctx context.Context, owned *objects) error {
	for i := range owned.pods.Items {
		if pod := &owned.pods.Items[i]; p.orphaned(pod) && pod.DeletionTimestamp == nil {
			if err := p.client.Delete(ctx, pod); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// retire frees what a finished run still holds, and deletes the run when its time to live is over.
func (p *pass) retire(ctx context.Context, last *batchv1.Job) error {
	if p.elapsed(p.run.Status.CompletionTime, p.run.Spec.TTLSecondsAfterFinished) {
		return client.IgnoreNotFound(p.client.Delete(ctx, p.run, withDependents, client.Preconditions{UID: &p.run.UID}))
	}
	if p.run.Status.State == v1.Succeeded || last == nil || stopped(last) {
		return nil
	}
	// Suspending stops the live pods and, unlike deleting, keeps the failed one's log.
	return client.IgnoreNotFound(p.client.Patch(ctx, last, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`))))
}

func stopped(j *batchv1.Job) bool {
	return j.Spec.Suspend != nil && *j.Spec.Suspend || j.Status.Failed+j.Status.Succeeded >= *j.Spec.Completions
}
