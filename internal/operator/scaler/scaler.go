// Package scaler sets each served model's replicas from the gateways' reports, and gets them GPUs when none is free,
// in their own pool or in a fallback.
package scaler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// Scaler is a manager.Runnable.
type Scaler struct {
	Client   client.Client
	Live     client.Reader // reads from the API server
	Events   events.EventRecorder
	Platform *contract.Platform

	histories map[types.UID]*history
	shortages map[string]*shortage // by Deployment
}

// Start works until ctx ends.
func (s *Scaler) Start(ctx context.Context) error {
	s.shortages = map[string]*shortage{}
	kube.Repeat(ctx, 500*time.Millisecond, "scaling the models", func(ctx context.Context) error { return s.step(ctx, time.Now()) })
	return nil
}

func (s *Scaler) step(ctx context.Context, now time.Time) error {
	models, err := kube.Models(ctx, s.Client, s.Platform.MainNamespace)
	reports, reportsErr := kube.Reports(ctx, s.Client, s.Platform.MainNamespace, now)
	if err := errors.Join(err, reportsErr); err != nil {
		return err
	}
	histories := map[types.UID]*history{}
	for _, model := range models {
		err = errors.Join(err, s.unblock(ctx, model, now), s.standIn(ctx, model, now), s.makeRoom(ctx, model, now))
		if !model.Scales() {
			continue
		}
		requests := 0
		for _, report := range reports {
			requests += report.Load[model.Deployment.Name]
		}
		h := s.histories[model.Deployment.UID]
		if h == nil {
			h = &history{}
		}
		histories[model.Deployment.UID] = h
		if wanted := h.replicasFor(model, requests, now); wanted != model.Replicas() {
			slog.Info("scaling a model", "deployment", model.Deployment.Name, "replicas", wanted, "requests", requests)
			err = errors.Join(err, s.setReplicas(ctx, model.Deployment, wanted))
		}
	}
	s.histories = histories
	return err
}

// setReplicas changes nothing if the object has changed since it was read. So an update that pauses the stack always wins.
func (s *Scaler) setReplicas(ctx context.Context, object client.Object, replicas int) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, object.GetResourceVersion(), replicas)
	err := s.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// A model that has been woken may take this long to get a node and load, however short idleSeconds is.
// A client that gives up and tries again would otherwise never find it ready.
const startTimeout = 30 * time.Minute

// history is kept in memory only. A new operator takes every replica to be needed now, so a restart can only delay a scale-down.
type history struct {
	neededAt     []time.Time // for each replica, when the requests last called for it
	wokenAt      time.Time
	wasEverReady bool
}

// replicasFor adds replicas at once, and removes one when it has not been needed for idleSeconds.
func (h *history) replicasFor(model kube.Model, requests int, now time.Time) int {
	current := model.Replicas()
	if current == 0 || h.wokenAt.IsZero() {
		h.wokenAt, h.wasEverReady = now, false
	}
	h.wasEverReady = h.wasEverReady || current > 0 && model.Deployment.Status.ReadyReplicas > 0
	target := max(model.TargetRequests, 1)
	needed := min((requests+target-1)/target, model.MaxReplicas)
	if current > 0 && !h.wasEverReady && now.Sub(h.wokenAt) < startTimeout {
		needed = max(needed, 1)
	}

	for len(h.neededAt) < max(current, needed) {
		h.neededAt = append(h.neededAt, now)
	}
	h.neededAt = h.neededAt[:max(current, needed)]
	wanted := 0
	for i := range h.neededAt {
		if i < needed {
			h.neededAt[i] = now
		}
		if now.Sub(h.neededAt[i]) < time.Duration(model.IdleSeconds)*time.Second {
			wanted = i + 1
		}
	}
	return min(max(wanted, model.MinReplicas), model.MaxReplicas)
}
