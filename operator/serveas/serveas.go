// Package serveas gives the gateway the adapters of runs that have spec.serveAs, and keeps their condition Served.
package serveas

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

// concerned indexes the runs that have serveAs or its condition, so that a step reads no others.
const concerned = "concerned"

type publisher struct {
	client   client.Client
	platform *platform.Platform
}

// Setup adds the publisher to the manager.
func Setup(ctx context.Context, mgr manager.Manager, stack *platform.Platform) error {
	p := publisher{mgr.GetClient(), stack}
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &v1.ModelTuning{}, concerned, isConcerned),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			serving.Repeat(ctx, 500*time.Millisecond, "publishing adapters", p.step)
			return nil
		})),
	)
}

func isConcerned(object client.Object) []string {
	if run := object.(*v1.ModelTuning); run.Spec.ServeAs != "" || meta.FindStatusCondition(run.Status.Conditions, v1.Served) != nil {
		return []string{concerned}
	}
	return nil
}

// view is what a step reads of the main namespace. It is empty on a stack without a gateway.
type view struct {
	models  []serving.Model
	before  map[string]serving.Adapter
	stored  *corev1.ConfigMap
	gateway appsv1.Deployment
	states  map[string]serving.AdapterState
}

func (p publisher) look(ctx context.Context) (v view, err error) {
	if !p.platform.Gateway {
		return v, nil
	}
	namespace := p.platform.MainNamespace
	var adaptersErr error
	v.models, err = serving.Models(ctx, p.client, namespace)
	v.before, v.stored, adaptersErr = serving.RunAdapters(ctx, p.client, namespace)
	reports, reportsErr := serving.Reports(ctx, p.client, namespace, time.Now())
	v.states = map[string]serving.AdapterState{}
	for _, report := range reports {
		for id, one := range report.Adapters {
			all := v.states[id]
			v.states[id] = serving.AdapterState{Answers: all.Answers || one.Answers, NeedsFiles: all.NeedsFiles || one.NeedsFiles, Refusal: max(all.Refusal, one.Refusal)}
		}
	}
	return v, errors.Join(err, adaptersErr, reportsErr, p.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: platform.GatewayName}, &v.gateway))
}

func (p publisher) step(ctx context.Context) error {
	var list v1.ModelTuningList
	v, err := p.look(ctx)
	if err := errors.Join(err, p.client.List(ctx, &list, client.MatchingFields{concerned: concerned})); err != nil {
		return err
	}
	var runs []*v1.ModelTuning
	for i := range list.Items {
		run := &list.Items[i]
		if _, managed := p.platform.Namespaces[run.Namespace]; managed && !p.platform.IsRetired(run.Namespace) && run.Spec.ServeAs != "" && run.DeletionTimestamp == nil {
			runs = append(runs, run)
		} else if meta.RemoveStatusCondition(&run.Status.Conditions, v1.Served) {
			err = errors.Join(err, unlessOutdated(p.client.Status().Update(ctx, run)))
		}
	}
	claims := decide(p.platform, v.models, runs, v.before)
	var sources map[string]source
	if p.platform.Gateway {
		var exportErr error
		sources, exportErr = p.export(ctx, &v, claims)
		// The list is what keeps a name with its run, so no run is told that it has one before the list says so.
		if listErr := p.writeList(ctx, &v, claims, sources); listErr != nil {
			return errors.Join(err, exportErr, unlessOutdated(listErr))
		}
		err = errors.Join(err, exportErr)
	}
	for _, c := range claims {
		if meta.SetStatusCondition(&c.run.Status.Conditions, c.condition(v.states[string(c.run.UID)], sources[c.run.Namespace])) {
			err = errors.Join(err, unlessOutdated(p.client.Status().Update(ctx, c.run)))
		}
	}
	return err
}

// unlessOutdated drops the errors that only mean that the cache is behind.
func unlessOutdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (p publisher) writeList(ctx context.Context, v *view, claims []claim, sources map[string]source) error {
	adapters := map[string]serving.Adapter{}
	for _, c := range claims {
		if c.model == nil {
			continue
		}
		adapter := serving.Adapter{ID: string(c.run.UID), Deployment: c.model.Deployment.Name, Namespace: c.run.Namespace}
		if !p.needsExport(c) {
			adapter.Folder = path.Join(platform.ModelsMountPath, c.run.Status.Output)
		} else if url := sources[c.run.Namespace].url; url != "" {
			adapter.URL = url + "/" + adapter.ID
		}
		adapters[c.run.Spec.ServeAs] = adapter
	}
	text, err := json.Marshal(adapters)
	if err != nil || cmp.Or(v.stored.Data[serving.AdaptersKey], "{}") == string(text) {
		return err
	}
	v.stored.Namespace, v.stored.Name, v.stored.Data = p.platform.MainNamespace, platform.AdaptersName, map[string]string{serving.AdaptersKey: string(text)}
	// It goes with the gateway, also where a destroy keeps the namespace.
	v.stored.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: v.gateway.Name, UID: v.gateway.UID}}
	if v.stored.ResourceVersion == "" {
		return p.client.Create(ctx, v.stored)
	}
	return p.client.Update(ctx, v.stored)
}

func servedNow(run *v1.ModelTuning) bool {
	served := meta.FindStatusCondition(run.Status.Conditions, v1.Served)
	return served != nil && served.Status == metav1.ConditionTrue && served.ObservedGeneration == run.Generation
}

func (c claim) condition(state serving.AdapterState, from source) metav1.Condition {
	condition := func(status metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
		return metav1.Condition{Type: v1.Served, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...), ObservedGeneration: c.run.Generation}
	}
	if c.model == nil {
		return condition(metav1.ConditionFalse, c.reason, "%s", c.message)
	}
	name, model, last := c.run.Spec.ServeAs, c.model.Names[0], meta.FindStatusCondition(c.run.Status.Conditions, v1.Served)
	switch {
	case c.model.Paused || c.model.Replicas() == 0 && !c.model.Scales():
		return condition(metav1.ConditionFalse, v1.ReasonModelOff, "The stack is paused, or the model %s has no replicas.", model)
	case state.Answers:
		return condition(metav1.ConditionTrue, v1.ReasonServing, "The gateway serves it as %s, on the model %s.", name, model)
	case state.Refusal != "":
		return condition(metav1.ConditionFalse, v1.ReasonAdapterRefused, "The model %s can't load it: %s", model, state.Refusal)
	case c.model.Replicas() > 0:
		return condition(metav1.ConditionFalse, v1.ReasonLoading, "%s", cmp.Or(from.obstacle, "Waiting for the model "+model+" to load it."))
	case last != nil && last.Reason == v1.ReasonAdapterRefused && last.ObservedGeneration == c.run.Generation:
		return *last // Sleep has mended nothing.
	}
	return condition(metav1.ConditionTrue, v1.ReasonAsleep, "The gateway serves it as %s. The model %s is asleep, and a request wakes it.", name, model)
}
