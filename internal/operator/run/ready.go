package run

import (
	"errors"
	"fmt"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
)

// ready answers /readyz. `pulumi up` waits for it, so it passes only when this process's config is in force: the queue
// has made a plan, which needs the leader's lease and full caches, and every run has been reconciled.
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
		if timers, found := r.timers.Load(key); !found || !timers.(*runTimers).reconciled.Load() {
			return fmt.Errorf("run %s has not been looked at yet", key)
		}
	}
	r.caughtUp.Store(true)
	return nil
}
