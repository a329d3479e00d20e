package kueue

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/job"
)

const (
	// Without a change of the shares, the queues are checked this often.
	checkInterval = 5 * time.Second
	// An update waits this long at most for members' Jobs to be released.
	releaseTimeout = time.Minute
)

// Keeper is a manager.Runnable. On a stack that has left Kueue, it takes the queues away and ends when its rights do.
type Keeper struct {
	Client   client.Client
	Live     client.Reader // reads from the API server
	Platform *contract.Platform
	Shares   func() *admission.Shares

	applied   map[objectKey]applied
	shares    *admission.Shares
	checkedAt time.Time
	released  atomic.Bool
}

type objectKey struct{ kind, namespace, name string }

func keyOf(object *unstructured.Unstructured) objectKey {
	return objectKey{object.GetKind(), object.GetNamespace(), object.GetName()}
}

// applied is what was last sent for an object, and the generation that it gave. Any other generation is somebody's edit.
type applied struct {
	manifest   string
	generation int64
}

// Start works until ctx ends.
func (k *Keeper) Start(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer time.AfterFunc(releaseTimeout, func() { k.released.Store(true) }).Stop()
	k.applied = map[objectKey]applied{}
	kube.Repeat(ctx, 500*time.Millisecond, "keeping Kueue's queues", func(ctx context.Context) error {
		shares := k.Shares()
		if reflect.DeepEqual(shares, k.shares) && time.Since(k.checkedAt) < checkInterval || k.Platform.Kueue != nil && shares == nil {
			return nil
		}
		rights := &rbacv1.ClusterRole{}
		err := k.Live.Get(ctx, client.ObjectKey{Name: contract.KueueRights}, rights)
		if k.Platform.Kueue == nil && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
			k.released.Store(true)
			stop()
			return nil
		}
		if err == nil {
			err = errors.Join(k.step(ctx, shares, rights), k.finalizeWithoutKueue(ctx))
		}
		if err == nil {
			k.shares, k.checkedAt = shares, time.Now()
			k.released.Store(true)
		}
		return err
	})
	return nil
}

// Ready holds up an update that leaves Kueue until no Job waits for it, since the update then takes the Keeper's rights away.
// An update that brings Kueue is not held up: it installs Kueue after the operator.
func (k *Keeper) Ready(*http.Request) error {
	if k.Platform.Kueue == nil && !k.released.Load() {
		return errors.New("looking for Jobs that still wait for Kueue")
	}
	return nil
}

// step makes the cluster's queues those of the shares, or none if shares is nil.
func (k *Keeper) step(ctx context.Context, shares *admission.Shares, owner *rbacv1.ClusterRole) (err error) {
	var wanted []*unstructured.Unstructured
	if shares != nil {
		wanted = wantedObjects(k.Platform, shares)
	}
	for _, kind := range kinds {
		found, listErr := list(ctx, k.Live, kind, client.HasLabels{job.KueueLabel})
		if listErr != nil {
			return errors.Join(err, listErr)
		}
		unwanted := map[objectKey]*unstructured.Unstructured{}
		for i := range found {
			unwanted[keyOf(&found[i])] = &found[i]
		}
		for _, object := range wanted {
			if object.GetKind() == kind {
				object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: owner.Name, UID: owner.UID}})
				err = errors.Join(err, k.apply(ctx, object, unwanted[keyOf(object)]))
				delete(unwanted, keyOf(object))
			}
		}
		for _, object := range unwanted {
			if object.GetDeletionTimestamp() == nil {
				err = errors.Join(err, client.IgnoreNotFound(k.Client.Delete(ctx, object)))
			}
		}
		// Kueue keeps a deleted queue until its last Job has ended, which may be days later or, once Kueue has gone, never.
		err = errors.Join(err, k.finalize(ctx, found))
	}
	if shares == nil {
		err = errors.Join(err, k.releaseJobs(ctx))
	}
	return err
}

func (k *Keeper) apply(ctx context.Context, object, stored *unstructured.Unstructured) error {
	manifest, err := json.Marshal(object)
	if err != nil || stored != nil && k.applied[keyOf(object)] == (applied{string(manifest), stored.GetGeneration()}) {
		return err
	}
	if err := k.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(contract.OperatorName), client.ForceOwnership); err != nil {
		return err
	}
	k.applied[keyOf(object)] = applied{string(manifest), object.GetGeneration()}
	return nil
}

// list returns nothing for a kind that the cluster does not have.
func list(ctx context.Context, from client.Reader, kind string, options ...client.ListOption) ([]unstructured.Unstructured, error) {
	var found unstructured.UnstructuredList
	found.SetGroupVersionKind(groupVersion.WithKind(kind + "List"))
	err := from.List(ctx, &found, options...)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return found.Items, client.IgnoreNotFound(err)
}
