//go:build e2e || bench

package tuningtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/toolchain"
)

// ownWorld has a control plane that no later test gets, so Kueue and teams may be left in it. It has no operator yet.
func ownWorld(t *testing.T, s size) *world {
	plane := startPlane(t)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	return worldOn(t, plane, s)
}

// addTeam returns the same world as another namespace sees it.
func (w *world) addTeam(s size) *world {
	team := *w
	team.namespace = fmt.Sprintf("team-%d", worlds.Add(1))
	team.makeNamespace(s)
	return &team
}

// installKueue runs the real Kueue from the stack's manifests. An operator that starts afterwards uses it.
// The edits are pairs of a text in the manifests and its replacement.
func (w *world) installKueue(guarantees map[*world]int, edits ...string) {
	require.NoError(w.t, toolchain.Install(w.t.Context(), toolchain.Kueue))
	for _, file := range []string{"rights.yaml", "cleanup.yaml", "crds.json", "support.yaml"} {
		manifest, err := os.ReadFile(filepath.Join(checkout, "workloads/kueue", file))
		require.NoError(w.t, err)
		w.inSystem(strings.NewReplacer(edits...).Replace(string(manifest)), "apply", "--server-side", "--validate=false", "-f-")
	}
	w.inSystem(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: kueue}, spec: {selector: {matchLabels: {app.kubernetes.io/name: kueue}},
	  template: {metadata: {labels: {app.kubernetes.io/name: kueue}}, spec: {nodeName: `+w.systemNode()+`, serviceAccountName: kueue,
	    volumes: [{name: config, configMap: {name: kueue}}, {name: certs, secret: {secretName: kueue-webhook-server-cert}}],
	    containers: [{name: kueue, image: kueue, args: [--config=/etc/kueue/config.yaml], readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 1},
	      volumeMounts: [{name: config, mountPath: /etc/kueue}, {name: certs, mountPath: /var/run/kueue-certs}]}]}}}}`, "create", "--validate=false", "-f-")
	w.t.Cleanup(func() {
		if w.t.Failed() {
			logged, _ := kubectl(w.plane, "", "logs", "-n", operatorNamespace, "deployment/kueue", "--tail=25")
			queues, _ := kubectl(w.plane, "", "get", "clusterqueues,workloads", "-A", "-owide")
			w.t.Logf("the end of Kueue's log:\n%s\n%s", logged, queues)
		}
		w.stopKueue()
	})
	w.inSystem("", "rollout", "status", "deployment/kueue", "--timeout=2m")
	byNamespace := object{}
	for team, gpus := range guarantees {
		byNamespace[team.namespace] = object{"gpu": gpus}
	}
	w.platform["mainNamespace"], w.platform["kueue"] = w.namespace, object{"queue": "default", "guarantees": byNamespace}
}

func (w *world) stopKueue() {
	w.inSystem("", "scale", "deployment/kueue", "--replicas=0")
	w.inSystem("", "wait", "--for=delete", "pods", "-l", "app.kubernetes.io/name=kueue", "--timeout=2m")
}

func (w *world) awaitQueue() {
	w.eventually("the namespace's queue admits Jobs", func() bool {
		active, _ := kubectl(w.plane, "", "get", "localqueue/default", "-n", w.namespace, `-ojsonpath={.status.conditions[?(@.type=="Active")].status}`)
		return active == "True"
	})
}

func (w *world) runningPods() int {
	pods, err := w.core.Pods(w.namespace).List(w.t.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "status.phase=Running"})
	require.NoError(w.t, err)
	return len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }))
}

func (w *world) inSystem(stdin string, args ...string) string {
	w.t.Helper()
	output, err := kubectl(w.plane, stdin, append(args, "-n", operatorNamespace)...)
	require.NoError(w.t, err, output)
	return output
}
