package run

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

func TestOutgoingOperatorStopsOnlyTheRunsThatItsSuccessorWillNotManage(t *testing.T) {
	deployment := func(document string) *appsv1.Deployment {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: contract.OperatorName}}
		d.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--platform=" + document}}}
		return d
	}
	const both = `{"namespaces": {"llm": {}, "team": {}}, "fieldOfALaterVersion": 1}`
	deleted := deployment(both)
	deleted.DeletionTimestamp, deleted.Finalizers = new(metav1.Now()), []string{metav1.FinalizerDeleteDependents}

	for name, test := range map[string]struct {
		objects []client.Object
		stopped map[string]bool
	}{
		"any other update":   {objects: []client.Object{deployment(both)}},
		"deleted by hand":    {},
		"a team is removed":  {[]client.Object{deployment(`{"namespaces": {"llm": {}}}`)}, map[string]bool{"team": true}},
		"tuning is disabled": {[]client.Object{deleted}, map[string]bool{"llm": true, "team": true}},
	} {
		t.Run(name, func(t *testing.T) {
			objects := test.objects
			statuses := map[string]v1.Status{
				"training": {State: v1.Running, Job: "training"}, "waiting": {State: v1.Queued},
				"done": {State: v1.Succeeded, Job: "done", Conditions: []metav1.Condition{{Type: v1.Served, Status: metav1.ConditionTrue}}},
			}
			for _, namespace := range []string{"llm", "team"} {
				for run, status := range statuses {
					meta := metav1.ObjectMeta{Namespace: namespace, Name: run}
					objects = append(objects, &v1.ModelTuning{ObjectMeta: meta, Status: status})
					if status.Job != "" {
						objects = append(objects, &batchv1.Job{ObjectMeta: meta})
					}
				}
			}
			scheme := runtime.NewScheme()
			require.NoError(t, errors.Join(v1.AddToScheme(scheme), appsv1.AddToScheme(scheme), batchv1.AddToScheme(scheme)))
			api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&v1.ModelTuning{}).Build()
			stack := &contract.Platform{Namespaces: map[string]contract.Namespace{"llm": {}, "team": {}}}

			toldToStop, stop := context.WithCancel(t.Context())
			stop()
			require.NoError(t, (&Handover{api, api, stack, client.ObjectKeyFromObject(deleted)}).Start(toldToStop))

			var runs v1.ModelTuningList
			require.NoError(t, api.List(t.Context(), &runs))
			require.Len(t, runs.Items, 6)
			for _, run := range runs.Items {
				key, want := client.ObjectKeyFromObject(&run), statuses[run.Name]
				if test.stopped[run.Namespace] && run.Name != "done" {
					want = v1.Status{State: v1.Suspended}
				}
				assert.Equal(t, run.Name == "done" && !test.stopped[run.Namespace], meta.IsStatusConditionTrue(run.Status.Conditions, v1.Served), key)
				assert.Equal(t, want.State, run.Status.State, key)
				assert.Equal(t, want.Job, run.Status.Job, key)
				assert.Equal(t, want.Job != "", api.Get(t.Context(), key, &batchv1.Job{}) == nil, "whether %s has its Job", key)
			}
		})
	}
}
