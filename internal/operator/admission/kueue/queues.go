package kueue

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueuev1 "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

const (
	// Kueue's kinds can't be watched, since they may not exist yet. So the queues are also checked this often.
	checkInterval = 5 * time.Second
	// An update waits this long at most for members' Jobs to be released.
	releaseTimeout = time.Minute
)

// Queues keeps Kueue's queues as the stack describes them. The operator does this, and not Pulumi, because their sizes
// change whenever a model wakes or sleeps. On a stack that has left Kueue, it takes the queues away.
type Queues struct {
	client   client.Client
	live     client.Reader // reads from the API server
	platform *contract.Platform

	shares  atomic.Pointer[shares] // nil until the first plan, and without Kueue
	changed chan event.GenericEvent
	applied map[objectKey]applied
	// waitsUntil is when Ready stops waiting for members' Jobs to be released. It is nil until the first reconcile.
	waitsUntil atomic.Pointer[time.Time]
}

type objectKey struct{ kind, namespace, name string }

// applied is what was last sent for an object, and the generation that it gave. Any other generation is somebody's edit.
type applied struct {
	object     client.Object
	generation int64
}

// Setup adds the queues' reconciler to the manager. A stack without Kueue needs it too, in case it has just left Kueue.
func Setup(mgr manager.Manager, stack *contract.Platform) (*Queues, error) {
	q := newQueues(mgr.GetClient(), kube.LiveReader(mgr), stack)
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](500*time.Millisecond, time.Second)
	return q, errors.Join(
		kueuev1.AddToScheme(mgr.GetScheme()),
		mgr.AddReadyzCheck("queues", q.Ready),
		builder.ControllerManagedBy(mgr).Named("kueue").WithOptions(controller.Options{RateLimiter: retries}).
			WatchesRawSource(source.Channel(q.changed, &handler.EnqueueRequestForObject{})).Complete(q),
	)
}

func newQueues(writer client.Client, live client.Reader, stack *contract.Platform) *Queues {
	q := &Queues{client: writer, live: live, platform: stack, changed: make(chan event.GenericEvent, 1), applied: map[objectKey]applied{}}
	q.askForReconcile()
	return q
}

func (q *Queues) askForReconcile() {
	select {
	case q.changed <- event.GenericEvent{Object: &metav1.PartialObjectMetadata{}}:
	default:
	}
}

func (q *Queues) setShares(now *shares) {
	if before := q.shares.Swap(now); !reflect.DeepEqual(before, now) {
		q.askForReconcile()
	}
}

// Reconcile makes the cluster's queues those of the latest shares. Without Kueue, it goes on until its rights are gone.
func (q *Queues) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	q.waitsUntil.CompareAndSwap(nil, new(time.Now().Add(releaseTimeout)))
	all, hasLeft := q.shares.Load(), q.platform.Kueue == nil
	if all == nil && !hasLeft {
		return reconcile.Result{}, nil
	}
	rights := &rbacv1.ClusterRole{}
	switch err := q.live.Get(ctx, client.ObjectKey{Name: contract.KueueRights}, rights); {
	case hasLeft && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)):
		q.waitsUntil.Store(&time.Time{})
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	var err error
	if hasLeft {
		err = errors.Join(q.keep(ctx, nil, rights), q.releaseJobs(ctx))
	} else {
		err = q.keep(ctx, wantedObjects(q.platform, all), rights)
	}
	if err := errors.Join(err, q.finalizeWithoutKueue(ctx)); err != nil {
		return reconcile.Result{}, err
	}
	q.waitsUntil.Store(&time.Time{})
	return reconcile.Result{RequeueAfter: checkInterval}, nil
}

// Ready holds up an update that leaves Kueue until no Job waits for it, since the update then takes away the rights to
// release one. An update that brings Kueue is not held up: it installs Kueue after the operator.
func (q *Queues) Ready(*http.Request) error {
	if until := q.waitsUntil.Load(); q.platform.Kueue == nil && (until == nil || time.Now().Before(*until)) {
		return errors.New("looking for Jobs that still wait for Kueue")
	}
	return nil
}

// keep applies the wanted objects, and deletes the operator's others. A failure with one does not hold up the rest.
func (q *Queues) keep(ctx context.Context, wanted map[string][]client.Object, owner *rbacv1.ClusterRole) (err error) {
	owners := []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: owner.Name, UID: owner.UID}}
	for _, kind := range kinds {
		found, listErr := q.list(ctx, kind, client.HasLabels{ownLabel})
		if listErr != nil {
			return errors.Join(err, listErr)
		}
		unwanted := map[objectKey]*unstructured.Unstructured{}
		for i := range found {
			unwanted[objectKey{kind, found[i].GetNamespace(), found[i].GetName()}] = &found[i]
		}
		for _, object := range wanted[kind] {
			key := objectKey{kind, object.GetNamespace(), object.GetName()}
			object.SetOwnerReferences(owners)
			if stored := unwanted[key]; stored == nil || !reflect.DeepEqual(q.applied[key], applied{object, stored.GetGeneration()}) {
				err = errors.Join(err, q.apply(ctx, key, object))
			}
			delete(unwanted, key)
		}
		for _, object := range unwanted {
			if object.GetDeletionTimestamp() == nil {
				err = errors.Join(err, client.IgnoreNotFound(q.client.Delete(ctx, object)))
			}
		}
		// Kueue keeps a deleted queue until its last Job has ended, which may be days later or, once Kueue has gone, never.
		err = errors.Join(err, q.finalize(ctx, found))
	}
	return err
}

func (q *Queues) apply(ctx context.Context, key objectKey, object client.Object) error {
	// The conversion notes each quantity's text in the object, which would then differ from the next one that is built.
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err == nil {
		delete(fields, "status")
		sent := &unstructured.Unstructured{Object: fields}
		err = q.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(sent), client.FieldOwner(contract.OperatorName), client.ForceOwnership)
		if err == nil {
			q.applied[key] = applied{object, sent.GetGeneration()}
			return nil
		}
	}
	return fmt.Errorf("applying %s %s: %w", key.kind, client.ObjectKeyFromObject(object), err)
}

// list returns nothing for a kind that the cluster does not have.
func (q *Queues) list(ctx context.Context, kind string, options ...client.ListOption) ([]unstructured.Unstructured, error) {
	var found unstructured.UnstructuredList
	found.SetGroupVersionKind(kueuev1.SchemeGroupVersion.WithKind(kind + "List"))
	if err := q.live.List(ctx, &found, options...); !isUnknownKind(err) {
		return found.Items, err
	}
	return nil, nil
}

func isUnknownKind(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }
