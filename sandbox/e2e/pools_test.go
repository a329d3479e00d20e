//go:build e2e

package e2e

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
)

func TestPoolsTeamsAndPausing(t *testing.T) {
	t.Parallel()
	const member, token, typed = "--as=member@example.com", "hf_marker_4f1c9e", ` $(HOME) a, b `
	const trainerImage = "example.com/marker-7d20b3:1"
	s := newStack(t,
		"pools.train.gpuType", "A100", "pools.train.capacity", "Spot",
		"pools.shared.timeSharing", "3", "pools.shared.maxNodes", "1",
		"teams.research.gpuQuota", "4", "teams.research.members", "user:member@example.com", "teams.other.gpuQuota", "0",
		"gpuPod.pool", "train", "minNodes", "1", "llm.env.TYPED", typed,
		"tuning.operatorImage", "example.com/operator:1", "gateway.enabled", "false",
	)
	s.pulumi("config", "set", "--secret", "hfToken", token)
	s.pulumi("config", "set", "--secret", "--path", "tuning.trainerImage", trainerImage)
	gpuNodes := "nodes -l cloud.google.com/gke-accelerator"

	s.step("pods land on the pool that they name, and secrets stay secret", func(t *testing.T) {
		output := s.up()
		s.awaitOnNodes(llmPods, poolLabel, "gpu")
		s.awaitOnNodes(gpuPod, `cloud\.google\.com/gke-spot`, "true")
		s.settled()
		assert.Empty(t, s.sandbox.Images(), "tuning.operatorImage skips the build")
		assert.Contains(t, s.kubectl("get", "secrets", "-o", "jsonpath={..data.TYPED}"), base64.StdEncoding.EncodeToString([]byte(typed)))
		s.assertNowhereInTheClear(output, token, base64.StdEncoding.EncodeToString([]byte(token)))
		state := s.pulumi("stack", "export")
		assert.NotContains(t, output+state, trainerImage, "whoever may read pods sees it, but not who reads the state")
	})

	s.step("a time-shared node takes one pod a share, and a team stops at its quota", func(t *testing.T) {
		for _, name := range []string{"a", "b", "c", "d"} {
			s.mustCreate(pod(name, "shared", 1), "-n", "research", member)
		}
		s.awaitField("pods -n research", ".status.phase", "Pending", "Running", "Running", "Running")
		assert.Len(t, s.get("nodes -l myorg.example.com/pool=shared", ".metadata.name"), 1)
		output, _ := s.create(pod("e", "gpu", 1), "-n", "research", member)
		assert.Contains(t, output, "exceeded quota")
		s.kubectl("delete", "pods", "--all", "-n", "research", member)
	})

	s.step("a member works in the team's namespace and nowhere else", func(t *testing.T) {
		s.mustCreate(tuningRun("mine", "pool: train"), "-n", "research", member)
		s.awaitField("mt mine -n research "+member, ".status.state", "Succeeded")
		for question, allowed := range map[string]bool{
			"get pods --subresource=log -n research":               true,
			"create services/llm:http --subresource=proxy -n llm":  true,
			"create services/rl:http --subresource=proxy -n llm":   false,
			"patch resourcequotas -n research":                     false,
			"delete resourcequotas -n research":                    false,
			"patch namespaces/research -n research":                false,
			"create networkpolicies -n research":                   false,
			"create rolebindings -n research":                      false,
			"delete persistentvolumeclaims -n research":            false,
			"update modeltunings --subresource=status -n research": false,
			"get secrets -n llm":                                   false,
			"create pods -n llm":                                   false,
			"list modeltunings -n other":                           false,
		} {
			answer, _ := s.Kubectl(slices.Concat([]string{"auth", "can-i", member}, strings.Fields(question))...)
			assert.Equal(t, allowed, slices.Contains(strings.Fields(answer), "yes"), "%s: %s", question, answer)
		}
		output, _ := s.create(strings.Replace(pod("host", "", 0), "spec: {", "spec: {hostPID: true, ", 1), "-n", "research", member)
		assert.Contains(t, output, "violates PodSecurity")
	})

	s.step("a member can neither outrank others nor spend outside the quota", func(t *testing.T) {
		for moreSpec, refusal := range map[string]string{
			"priorityClassName: system-node-critical":                "outranks the work of other teams",
			"priorityClassName: gpu-platform-operator":               "outranks the work of other teams",
			"priorityClassName: gpu-platform-serving":                "outranks the work of other teams",
			"priorityClassName: gpu-platform-gpu-pod":                "outranks the work of other teams",
			"nodeSelector: {myorg.example.com/pool: train}":          "a pod with no GPU",
			"tolerations: [{key: nvidia.com/gpu, operator: Exists}]": "a pod with no GPU",
			"tolerations: [{operator: Exists}]":                      "a pod with no GPU",
			"nodeName: " + s.get(gpuNodes, ".metadata.name")[0]:      "nodeName may not be set",
			"volumes: [{name: big, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 60Ti}}}}}}]": "an ephemeral volume",
		} {
			for _, manifest := range []string{podWith(moreSpec), jobWith(1, "1m", moreSpec)} {
				output, err := s.create(manifest, "-n", "research", member)
				assert.Error(t, err, manifest)
				assert.Contains(t, output, refusal, manifest)
			}
		}

		s.mustCreate(jobWith(1, "1m", "nodeSelector: {myorg.example.com/pool: system}, tolerations: [{key: other, operator: Exists}]"), "-n", "research", member)
		// The operator may put a pod that prepares a run's data beside the holder of a ReadWriteOnce volume.
		s.mustCreate(podWith("tolerations: [{key: nvidia.com/gpu, operator: Exists}]"), "-n", "research", "--dry-run=server",
			"--as=system:serviceaccount:modeltuning-system:modeltuning-operator")
		s.mustCreate(pod("plain", "", 0), "-n", "research", member)
		s.kubectl("label", "pod/plain", "edited=yes", "-n", "research", member)
		output, _ := s.Kubectl("patch", "pod/plain", "-n", "research", member, "--type=json",
			`--patch=[{"op": "add", "path": "/spec/tolerations/-", "value": {"key": "nvidia.com/gpu", "operator": "Exists"}}]`)
		assert.Contains(t, output, "a pod with no GPU")
		s.kubectl("delete", "pods,jobs", "-l", "test", "-n", "research", member)
	})

	s.step("in the main namespace, the stack's classes are only for those who may change its pods", func(t *testing.T) {
		s.kubectl("create", "role", "guest", "--verb=create", "--resource=pods,jobs")
		s.kubectl("create", "rolebinding", "guest", "--role=guest", "--user=guest@example.com")
		s.mustCreate(podWith(""), "--as=guest@example.com", "--dry-run=server")
		for _, class := range []string{"priorityClassName: gpu-platform-serving", "priorityClassName: gpu-platform-gpu-pod"} {
			for _, manifest := range []string{podWith(class), jobWith(1, "1m", class)} {
				output, _ := s.create(manifest, "--as=guest@example.com")
				assert.Contains(t, output, "outranks the work of other teams", manifest)
			}
		}
	})

	s.step("the LLM takes back a GPU that a team's pod got while it was away", func(t *testing.T) {
		s.mustCreate(pod("a", "gpu", 1), "-n", "research", member)
		s.mustCreate(pod("b", "gpu", 1), "-n", "research", member)
		s.kubectl("scale", "deployment/llm", "--replicas=0")
		s.awaitField("pods -l test -n research", ".status.phase", "Running", "Running")
		s.kubectl("scale", "deployment/llm", "--replicas=1")
		s.awaitField(llmPods, ".status.phase", "Running")
		s.awaitField("pods -l test -n research", ".status.phase", "Running")
		s.kubectl("delete", "pods", "-l", "test", "-n", "research", member)
	})

	s.step("pausing frees every GPU node, and unpausing brings everything back", func(t *testing.T) {
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		s.mustCreate(tuningRun("long", "pool: train"), "-n", "research")
		s.awaitField("mt long -n research", ".status.state", "Running")
		pools := s.cloudIDs(cloud.NodePool)

		s.sandbox.SetFaults(cloud.Faults{IdleSeconds: 1})
		s.up("paused", "true")
		s.awaitField("mt long -n research", ".status.state", "Suspended")
		s.awaitField(gpuNodes, ".metadata.name")

		s.sandbox.SetFaults(keepIdleNodes)
		s.up("paused", "false")
		s.awaitField("mt long -n research", ".status.state", "Running")
		s.awaitField(gpuPod, ".status.phase", "Succeeded")
		s.settled()
		assert.Equal(t, pools, s.cloudIDs(cloud.NodePool), "a new minimum must replace no pool")
	})

	s.step("removing a pool and a team touches no other pool and keeps the bucket", func(t *testing.T) {
		pools, buckets := s.cloudIDs(cloud.NodePool), s.cloudIDs(cloud.Bucket)
		kept := s.Outputs()["model_buckets"].(map[string]any)["research"].(string)
		s.pulumi("config", "rm-all", "--path", "pools.shared", "teams.research")
		s.up()
		assert.Equal(t, slices.DeleteFunc(pools, func(id string) bool { return strings.Contains(id, "/shared-") }), s.cloudIDs(cloud.NodePool))
		assert.Empty(t, s.get("namespace research", ".metadata.name"))
		assert.Equal(t, buckets, s.cloudIDs(cloud.Bucket))

		s.up("teams.other.bucket", kept)
		s.awaitField("pvc models -n other", ".status.phase", "Bound")
		volume := s.get("pvc models -n other", ".spec.volumeName")[0]
		assert.Equal(t, []string{kept}, s.get("pv "+volume, ".spec.csi.volumeHandle"))
	})

	s.step("without protection, the main namespace can be renamed and keeps its bucket", func(t *testing.T) {
		bucket := s.Outputs()["model_buckets"].(map[string]any)["llm"]
		s.up("namespace", "serving")
		s.awaitField(llmPods+" -A", ".metadata.namespace", "serving")
		s.awaitField(llmPods+" -A", ".status.phase", "Running")
		assert.Equal(t, bucket, s.Outputs()["model_buckets"].(map[string]any)["serving"])
	})

	s.step("without protection, a new region rebuilds the cluster with every object on it", func(t *testing.T) {
		cluster, buckets := s.cloudIDs(cloud.Cluster), s.cloudIDs(cloud.Bucket)
		s.up("gcp:zone", "europe-west4-a")
		assert.NotEqual(t, cluster, s.cloudIDs(cloud.Cluster))
		assert.Len(t, s.cloudIDs(cloud.Cluster, cloud.Network), 2, "the old ones must be gone")
		s.awaitOnNodes(llmPods, `topology\.kubernetes\.io/zone`, "europe-west4-a")
		s.settled()
		assert.Equal(t, buckets, s.cloudIDs(cloud.Bucket))
	})
}
