//go:build e2e

package tuningtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/controlplane"
)

// prepareByHand leaves the pods that prepare runs from now on to the test.
func (w *world) prepareByHand() {
	require.NoError(w.t, w.plane.AnnotateNewPods(w.t.Context(), w.namespace, controlplane.ManualPreparation, "true"))
}

// preparing waits until a pod that is to prepare the run has a node.
func (w *world) preparing(name string) (found corev1.Pod) {
	w.t.Helper()
	w.until(name, "has a preparing pod", func(r run) bool {
		pods, err := w.core.Pods(w.namespace).List(w.t.Context(), metav1.ListOptions{
			LabelSelector: "myorg.example.com/preparation,myorg.example.com/run-uid=" + string(r.Metadata.UID),
			FieldSelector: "status.phase=Pending,spec.nodeName!=",
		})
		if err != nil || len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil {
			return false
		}
		found = pods.Items[0]
		return r.Status.State == "Pending" && r.Status.Reason == "Preparing"
	})
	return found
}

func TestBadDataFailsWithNoGPUAndNoWaitInLine(t *testing.T) {
	underEitherQueue(t, oneGPU, func(t *testing.T, w *world, useKueue bool) {
		if useKueue {
			w.installKueue(nil)
		}
		w.startOperator()
		w.submit("holder", nil)
		holder := w.running("holder", 1)[0]
		w.prepareByHand()

		w.submit("bad", nil)
		pod := w.preparing("bad")
		assert.NotContains(t, pod.Spec.Containers[0].Resources.Limits, corev1.ResourceName("nvidia.com/gpu"))
		assert.Empty(t, pod.Spec.NodeSelector)
		w.exit(pod, 1, `{"reason":"BadDataset","message":"row 3 is empty"}`)
		w.kubectl("", "wait", "--for=condition=Finished", "--timeout=2m", "mt/bad")
		assert.Equal(t, "row 3 is empty", w.await("bad", "Failed", "BadDataset").Status.Message)
		w.awaitStory("bad", "BadDataset")
		w.kubectl("", "get", "pod", pod.Name) // Its log is still there to read.

		t.Log("a preparing pod goes when its run is suspended or deleted, and comes back if it alone is deleted")
		w.submit("deleted", nil)
		pod = w.preparing("deleted")
		w.kubectl("", "delete", "mt", "deleted")
		w.submit("good", object{"retries": 0})
		suspended := w.preparing("good")
		require.NoError(t, w.edit("good", `{"suspend":true}`))
		w.awaitGone(suspended, pod)
		require.NoError(t, w.edit("good", `{"suspend":false}`))
		w.kubectl("", "delete", "pod", w.preparing("good").Name)
		pod = w.preparing("good")
		assert.Len(t, w.jobs(), 1, "only the holder has been in line")

		t.Log("a later attempt is not prepared again")
		w.exit(pod, 0, `{"reason":"Succeeded"}`)
		w.await("good", "Queued", "WaitingForQuota")
		w.exit(holder, 0, success)
		w.kubectl("", "delete", "pod", w.running("good", 1)[0].Name)
		w.running("good", 2)

		t.Log("the pod stays for its log, and goes with its run")
		w.kubectl("", "get", "pod", pod.Name)
		w.kubectl("", "delete", "mt", "good")
		w.awaitGone(pod)
	})
}

func TestDataIsPreparedOnTheNodeThatHoldsAReadWriteOnceVolume(t *testing.T) {
	w := newWorld(t, size{quota: 1, maxNodes: 2, gpusPerNode: 1, unshared: true})
	w.kubectl("", "taint", "nodes", "--selector=pool="+w.namespace, "nvidia.com/gpu=present:NoSchedule")
	w.prepareByHand()
	w.submit("first", nil)
	pod := w.preparing("first")
	assert.Equal(t, w.systemNode(), pod.Spec.NodeName)
	assert.Equal(t, "models", pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	w.exit(pod, 0, "")
	holder := w.running("first", 1)[0]

	w.submit("second", nil)
	assert.Equal(t, holder.Spec.NodeName, w.preparing("second").Spec.NodeName)
}
