//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
)

func TestDefaultsLoseNoWorkAndWasteNoGPU(t *testing.T) {
	t.Parallel()
	const member = "member@example.com"
	s := newStack(t, "gpuCount", "2", "maxNodes", "2", "gpuZones", "us-central1-a,us-central1-b,us-central1-c", "gpuQuota", "4",
		"llm.gpus", "2", "llm.minReplicas", "0", "llm.idleSeconds", "3600", "gpuPod.enabled", "false", "tuning.sample", "false",
		"teams.research.gpuQuota", "4", "teams.research.members", "user:"+member)
	asMember := []string{"-n", "research", "--as=" + member}
	start := func(name, spec string) {
		s.mustCreate(tuningRun(name, spec), asMember...)
		s.awaitField("mt -n research "+name, ".status.state", "Running")
	}
	hold := func(name string, where ...string) {
		s.mustCreate(pod(name, "gpu", 1), where...)
		s.awaitField("pod "+name+" -n "+where[1], ".status.phase", "Running")
	}
	bucketOf := func(namespace string) string {
		return s.Outputs()["model_buckets"].(map[string]any)[namespace].(string)
	}

	s.step("a run's pods share a zone, and one zone without stock is no stock-out", func(t *testing.T) {
		s.sandbox.SetFaults(cloud.Faults{IdleSeconds: 1})
		s.up()
		// The new model starts awake, and would stay so for an hour.
		s.awaitWakes("llm")
		s.kubectl("patch", "deployment/llm", notKubectl, "-p", `{"spec": {"replicas": 0}}`)
		s.awaitField("nodes -l myorg.example.com/pool=gpu", ".metadata.name")
		s.sandbox.SetFaults(cloud.Faults{IdleSeconds: 1, ZonesOutOfStock: []string{"us-central1-a"}})
		s.kubectl("create", "namespace", "older")
		s.kubectl("create", "secret", "generic", "theirs", "-n", "older")
		for _, namespace := range []string{"research", "older"} {
			require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), namespace, controlplane.RunFor, "1h"))
		}
		start("pair", "gpus: 2, nodes: 2")
		s.awaitField("nodes -l myorg.example.com/pool=gpu", `.metadata.labels.topology\.kubernetes\.io/zone`, "us-central1-b", "us-central1-b")
		events := s.kubectl("get", "events", "-n", "research")
		assert.Contains(t, events, "FailedScaleUp")
		assert.NotContains(t, events, "NoCapacity")
		s.kubectl("delete", "mt", "pair", "-n", "research", "--cascade=foreground")
		s.awaitField("nodes -l myorg.example.com/pool=gpu", ".metadata.name")
		s.sandbox.SetFaults(keepIdleNodes)
	})

	s.step("nothing is evicted for a model that would still not fit, and the status says who holds the GPUs", func(t *testing.T) {
		hold("foreign", "-n", "older")
		start("first", "retries: 0")
		hold("notebook", asMember...)
		start("second", "priority: low")
		s.createRunsInOrder("research", "gpus: 2", "waits")
		s.report("one", `"llm": 1`)
		s.awaitField(llmPods, `.metadata.annotations.myorg\.example\.com/gpus-held-by`, "older/foreign", "research/notebook")
		assert.Equal(t, []string{"1", "1"}, s.get("mt first second -n research", ".status.attempts"))
		assert.Contains(t, fmt.Sprint(rows(s.status("", ""), "waiting", "message")), "research/notebook")
	})

	s.step("a run gives way once that helps, and is not blamed for it", func(t *testing.T) {
		s.kubectl("delete", "pod", "foreign", "-n", "older")
		s.awaitField(llmPods, ".status.phase", "Running")
		s.awaitField("mt first -n research", ".status.state", "Queued")
		assert.Equal(t, []string{"<none>"}, s.get("mt first -n research", ".status.restartsWithoutProgress"))
		assert.Equal(t, []string{"Running", "Running"}, s.get(livePods+" -n research", ".status.phase"))
		s.awaitField("pdb llm", ".status.disruptionsAllowed", "1")
	})

	s.step("a run that only names an adapter waits for no GPU", func(t *testing.T) {
		s.mustCreate(`{apiVersion: myorg.example.com/v1, kind: ModelTuning, metadata: {name: again}, spec: {startFrom: runs/earlier}}`, asMember...)
		s.awaitField("mt again -n research", ".status.state", "Running")
		s.kubectl("delete", "mt", "again", "waits", "first", "-n", "research", "--cascade=foreground")
	})

	s.step("a pod that has crashed for half an hour gives up its GPUs, until something changes", func(t *testing.T) {
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "llm", controlplane.Manual, "true"))
		s.kubectl("delete", "pods", "-l", "app.kubernetes.io/name=llm")
		s.awaitOnNodes(llmPods, poolLabel, "gpu")
		crashing := s.get(llmPods, ".metadata.name")[0]
		s.kubectl("delete", "mutatingadmissionpolicybinding", "llm.manual")
		s.kubectl("patch", "pod", crashing, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status": {
		  "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": %q}],
		  "containerStatuses": [{"name": "llm", "image": "i", "imageID": "", "ready": false, "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}}`,
			time.Now().Add(-30*time.Minute).UTC().Format(time.RFC3339)))
		s.kubectl("wait", "deployment/llm", "--for=condition=ReplicaFailure", "--timeout=2m")
		s.kubectl("delete", "pod", crashing, "--force", "--ignore-not-found") // Nothing plays this pod's kubelet.
		assert.Empty(t, s.get(llmPods, ".metadata.name"))
		assert.Regexp(t, `could not start.*CrashLoopBackOff.*tried again at`, fmt.Sprint(rows(s.status("", ""), "waiting", "message")))
		s.kubectl("rollout", "restart", "deployment/llm", notKubectl)
		s.awaitField(llmPods, ".status.phase", "Running")
	})

	s.step("a new bucket stops the runs and keeps the model, and the old one is named", func(t *testing.T) {
		s.kubectl("delete", "mt", "second", "-n", "research", "--cascade=foreground")
		s.mustCreate(tuningRun("done", "gpus: 0, serveAs: tickets"))
		s.awaitField("mt done", ".status.state", "Succeeded")
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "llm", controlplane.RunFor, "1h"))
		s.mustCreate(tuningRun("going", "retries: 0"))
		s.awaitField("mt going", ".status.state", "Running")
		model, old, next := s.get("deployment llm", ".metadata.uid"), bucketOf("llm"), bucketOf("research")
		assert.Contains(t, s.up("bucket", next, "teams.older.gpuQuota", "1"), "No namespace uses gs://"+old)
		assert.Equal(t, []string{next}, s.get("pv "+s.get("pvc models", ".spec.volumeName")[0], ".spec.csi.volumeHandle"))
		assert.Equal(t, model, s.get("deployment llm", ".metadata.uid"))
		s.awaitField(llmPods, ".status.phase", "Running")
		s.awaitField("mt done going", ".status.state", "Running", "Succeeded")
	})

	s.step("a namespace that was there before its team stays, and a pause lets no GPU pod start", func(t *testing.T) {
		assert.Equal(t, []string{"true"}, s.get("namespace older", `.metadata.labels.myorg\.example\.com/tenant`))
		s.pulumi("config", "rm", "--path", "teams.older")
		s.up("paused", "true")
		assert.Equal(t, []string{"theirs"}, s.get("secrets -n older", ".metadata.name"))
		assert.Equal(t, []string{"<none>"}, s.get("namespace older", `.metadata.labels.myorg\.example\.com/tenant`))
		assert.Empty(t, s.get("pvc,resourcequotas,networkpolicies -n older", ".metadata.name"))
		for _, where := range [][]string{asMember, {"-n", "older"}} {
			output, _ := s.create(pod("late", "gpu", 1), where...)
			assert.Contains(t, output, "the stack is paused")
		}
		s.mustCreate(pod("on-cpu", "", 0), asMember...)
	})

	s.step("a preview tells of a rebuild, and of no bucket that stays in use", func(t *testing.T) {
		s.Set("namespace", "renamed")
		assert.NotRegexp(t, "is kept|builds a new cluster", s.pulumi("preview"))
		s.Set("namespace", "llm", "gcp:zone", "us-central1-b")
		assert.Contains(t, s.pulumi("preview"), "Every ModelTuning goes with the old one")

		page, err := os.ReadFile("../../docs/administrators/operating.md")
		require.NoError(t, err)
		writeOut := regexp.MustCompile("(?s)## Rebuilding the cluster.*?```sh\n(.*?)\n```").FindStringSubmatch(string(page))[1]
		s.kubectl("patch", "mt", "done", "--subresource=status", "--type=merge", "-p", `{"status": {"output": "runs/done/model"}}`)
		s.sandbox.Must("env", "KUBECONFIG="+s.kubeconfig, "sh", "-ec", writeOut+"\nkubectl delete mt done; kubectl apply -f served.yaml")
		assert.Equal(t, "./runs/done/model tickets", s.kubectl("get", "mt", "done", "-o", "jsonpath={.spec.startFrom} {.spec.serveAs}"))
	})
}
