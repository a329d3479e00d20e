package kueue

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/job"
)

// releasedAnnotation marks a Job that has left the queue and has yet to be started.
const releasedAnnotation = "myorg.example.com/left-kueue"

// releaseJobs starts members' Jobs that wait in a queue which is gone. Nothing else ever would.
func (q *Queues) releaseJobs(ctx context.Context) (err error) {
	for namespace := range q.platform.Namespaces {
		var jobs batchv1.JobList
		err = errors.Join(err, q.live.List(ctx, &jobs, client.InNamespace(namespace)))
		for i := range jobs.Items {
			waiting := &jobs.Items[i]
			if waiting.Labels[contract.RunLabel] != "" || !job.IsSuspended(waiting) {
				continue
			}
			// This takes two steps, since Kueue refuses a change of queue that also starts the Job.
			if queue := waiting.Labels[contract.QueueLabel]; queue == contract.DefaultQueue || queue == contract.NamedQueue {
				err = errors.Join(err, q.patch(ctx, waiting, `{"metadata":{"labels":{"`+contract.QueueLabel+`":null},"annotations":{"`+releasedAnnotation+`":"true"}}}`))
			}
			if waiting.Annotations[releasedAnnotation] != "" {
				err = errors.Join(err, q.patch(ctx, waiting, `{"metadata":{"annotations":{"`+releasedAnnotation+`":null}},"spec":{"suspend":false}}`))
			}
		}
	}
	return err
}

// finalizeWithoutKueue lets deleted Workloads go once the stack's own Kueue has, or the deletion of their CRD would hang.
// The stack gives the right to look for that Deployment only where it is the one to install it.
func (q *Queues) finalizeWithoutKueue(ctx context.Context) error {
	err := q.live.Get(ctx, client.ObjectKey{Namespace: contract.OperatorNamespace, Name: contract.KueueName}, &appsv1.Deployment{})
	if apierrors.IsForbidden(err) {
		return nil
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	workloads, err := q.list(ctx, "Workload")
	return errors.Join(err, q.finalize(ctx, workloads))
}

// finalize lets those of the objects go that have been deleted.
func (q *Queues) finalize(ctx context.Context, objects []unstructured.Unstructured) (err error) {
	for i := range objects {
		if object := &objects[i]; object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) > 0 {
			// With the UID, this can't reach a new object of the same name.
			err = errors.Join(err, q.patch(ctx, object, `{"metadata":{"uid":"`+string(object.GetUID())+`","finalizers":null}}`))
		}
	}
	return err
}

func (q *Queues) patch(ctx context.Context, object client.Object, merge string) error {
	return client.IgnoreNotFound(q.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(merge))))
}
