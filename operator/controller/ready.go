package controller

import (
	"errors"
	"fmt"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/operator/api/v1"
)

// ready answers /readyz. `pulumi up` waits for it, so it must mean that this process's config is in
// force: the queue has been planned, which takes the lease and full caches, and every run has been looked at.
func (r *reconciler) ready(request *http.Request) error {
	if r.caughtUp.Load() {
		return nil
	}
	if !r.planned.Load() {
		return errors.New("waiting for the leader's lease, and then for the caches")
	}
	var runs v1.ModelTuningList
	if err := r.client.List(request.Context(), &runs, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range runs.Items {
		key := client.ObjectKeyFromObject(&runs.Items[i])
		if m, found := r.memos.Load(key); !found || !m.(*memo).lookedAt.Load() {
			return fmt.Errorf("run %s has not been looked at yet", key)
		}
	}
	r.caughtUp.Store(true)
	return nil
}
