//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
)

const acceleratorLabel = `cloud\.google\.com/gke-accelerator`

func TestDefaultStackFromPreviewToDestroy(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	identities := func() []string {
		return slices.Concat(s.get("namespace llm", ".metadata.uid"), s.get("crd modeltunings.myorg.example.com", ".metadata.uid"),
			s.get("mt -A", ".metadata.uid"), s.get("pvc", ".metadata.uid"), s.cloudIDs(cloud.Cluster, cloud.Bucket))
	}

	s.step("a bad config is refused whole", func(t *testing.T) {
		s.Set("gpuCount", "3", "llm.replica", "2")
		output := s.refused("up", "--yes", "--skip-preview")
		assert.Contains(t, output, "llm.replica: is not a known key; did you mean replicas?")
		assert.Contains(t, output, "gpuCount: nvidia-l4 comes 1, 2, 4 or 8 to a node, not 3")
		assert.Empty(t, s.cloudIDs())
		s.pulumi("config", "rm", "llm")
		s.Set("gpuCount", "1")
	})

	s.step("the first preview lists everything and makes nothing", func(t *testing.T) {
		output := s.pulumi("preview")
		assert.Contains(t, output, "example-model-tuning create")
		assert.Regexp(t, `Estimated cost: \$\d+ a month running, \$\d+ at most`, output)
		assert.NotContains(t, output, "warning")
		assert.Empty(t, s.cloudIDs())
		assert.Empty(t, s.sandbox.Images())
	})

	s.step("up puts the pods on the right nodes", func(t *testing.T) {
		s.up()
		s.awaitOnNodes(llmPods, acceleratorLabel, "nvidia-l4")
		s.awaitOnNodes(gpuPod, acceleratorLabel, "nvidia-l4")
		s.awaitOnNodes("pods -l app.kubernetes.io/name=rl", poolLabel, "system")
		s.settled()
		assert.Equal(t, []string{"<none>"}, s.get(sample, ".status.loss"), "a simulated pod trains nothing")
		assert.Equal(t, []string{s.Outputs()["rl_service_ip"].(string)}, s.get("service rl", ".status.loadBalancer.ingress[0].ip"))
		assert.Equal(t, []string{"Bound"}, s.get("pvc models", ".status.phase"))
	})

	s.step("the pushed image holds a working operator", func(t *testing.T) {
		images := s.get("deployment modeltuning-operator -n modeltuning-system", ".spec.template.spec.containers[0].image")
		require.Equal(t, images, s.sandbox.Images())
		binary := filepath.Join(t.TempDir(), "operator")
		require.NoError(t, os.WriteFile(binary, s.sandbox.ImageFiles(images[0])["operator"], 0o755))
		usage, _ := exec.Command(binary, "--help").CombinedOutput()
		assert.Contains(t, string(usage), "-platform")
	})

	s.step("a second up changes nothing, also after a refresh", func(t *testing.T) {
		assert.NotContains(t, s.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes"), "Building")
		s.pulumi("refresh", "--yes", "--skip-preview")
		s.pulumi("preview", "--expect-no-changes")
	})

	s.step("the API server holds pods to the quota and the cap", func(t *testing.T) {
		output, _ := s.create(pod("too-large", "gpu", 2))
		assert.Contains(t, output, "asks for 2 GPUs, but at most 1")
		s.mustCreate(pod("second", "gpu", 1))
		output, _ = s.create(pod("third", "gpu", 1))
		assert.Contains(t, output, "exceeded quota")

		s.mustCreate(pod("no-gpu", "", 0))
		assert.NotContains(t, s.kubectl("get", "pod", "no-gpu", "-o", "jsonpath={.spec}"), "nvidia")
		s.kubectl("delete", "pods", "-l", "test")
	})

	// From here on the stack is busy: more runs than any of its quotas holds, and pods that do not end.
	const runs = "mt a b c d e"
	awaitRuns := func(running int) {
		s.t.Helper()
		s.awaitField(runs, ".status.state", slices.Concat(slices.Repeat([]string{"Queued"}, 5-running), slices.Repeat([]string{"Running"}, running))...)
	}
	awaitFullQuota := func() {
		s.t.Helper()
		awaitRuns(1)
		s.awaitField("resourcequota gpu-quota", `.status.used.requests\.nvidia\.com/gpu`, "2")
	}

	s.step("runs fill the quota, and more wait", func(t *testing.T) {
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "llm", controlplane.RunFor, "1h"))
		for _, name := range strings.Fields(runs)[1:] {
			s.mustCreate(tuningRun(name, ""))
		}
		awaitFullQuota()
	})

	s.step("a new GPU replaces the pool and nothing that holds data, under protection", func(t *testing.T) {
		before, pools := identities(), s.cloudIDs(cloud.NodePool)
		s.up("gpuType", "a100", "gpuCount", "2", "deletionProtection", "true")
		s.awaitOnNodes(llmPods, acceleratorLabel, "nvidia-tesla-a100")
		s.awaitOnNodes(gpuPod, acceleratorLabel, "nvidia-tesla-a100")
		awaitRuns(2)
		assert.Empty(t, s.get("nodes -l cloud.google.com/gke-accelerator=nvidia-l4", ".metadata.name"))
		assert.Equal(t, before, identities())
		after := s.cloudIDs(cloud.NodePool)
		require.Len(t, after, 2)
		assert.NotEqual(t, pools[0], after[0], "the GPU pool")
		assert.Equal(t, pools[1], after[1], "the system pool")
	})

	s.step("a change of GPU works with a full quota and pods that are slow to stop", func(t *testing.T) {
		s.kubectl("annotate", "pods", "-l", "app.kubernetes.io/name=llm", controlplane.StopAfter+"=8s")
		s.up("gpuType", "l4", "gpuCount", "1", "rl.allowedCidrs", "203.0.113.0/24")
		assert.Regexp(t, `^203\.`, s.Outputs()["rl_service_ip"], "the internal address must give way to a public one")
		s.awaitOnNodes(llmPods, acceleratorLabel, "nvidia-l4")
		s.awaitField(gpuPod, ".status.phase", "Running")
		awaitRuns(0)
	})

	s.step("a new token works with a full quota, after the GPU Pod has gone and after kubectl scale", func(t *testing.T) {
		s.kubectl("delete", "pods", "-l", "app.kubernetes.io/name=gpu-pod")
		awaitFullQuota()
		s.kubectl("scale", "deployment/rl", "--replicas=0")
		s.pulumi("config", "set", "--secret", "hfToken", "hf_token")
		s.up()
		assert.Equal(t, []string{"1"}, s.get("deployment rl", ".spec.replicas"))
		assert.Equal(t, []string{s.Outputs()["gpu_pod_name"].(string)}, s.get(gpuPod, ".metadata.name"))
		s.awaitField(llmPods, ".status.phase", "Running")

		// The GPU Pod gets the next free GPU, before the runs that wait.
		s.kubectl("delete", "pods", "-l", "batch.kubernetes.io/job-name")
		s.awaitField(gpuPod, ".status.phase", "Running")
		awaitRuns(0)
		s.kubectl("delete", "pods", "-l", "app.kubernetes.io/name=gpu-pod")
		awaitFullQuota()
	})

	s.step("a pause does not succeed while the new operator cannot start", func(t *testing.T) {
		// The gateway has the same image, and would stop the update before it came to the operator.
		s.Set("paused", "true", "tuning.operatorImage", "registry.invalid/operator:1", "gateway.enabled", "false")
		update := s.Start("up", "--yes", "--skip-preview")
		// It would fail by itself, after five minutes.
		require.Eventually(t, func() bool { return strings.Contains(update.Output(), "ImagePull") }, 4*time.Minute, 100*time.Millisecond)
		update.Interrupt()
		output, err := update.Wait()
		require.Error(t, err, output)
		assert.NotContains(t, output, "Deployment operator updated")
		s.pulumi("config", "rm-all", "tuning", "gateway")
	})

	s.step("a pause has stopped every run when the update ends, though Jobs fill the system pool", func(t *testing.T) {
		const onSystemPool = "nodeSelector: {myorg.example.com/pool: system}"
		s.mustCreate(jobWith(24, "500m", onSystemPool))
		s.mustCreate(jobWith(36, "50m", onSystemPool))
		s.awaitField("nodes -l myorg.example.com/pool=system", ".metadata.labels."+poolLabel, "system", "system", "system")
		s.up()
		assert.Equal(t, slices.Repeat([]string{"Suspended"}, 5), s.get(runs, ".status.state"))
		s.kubectl("delete", "jobs", "-l", "test")
	})

	s.step("unpausing brings the runs back, and a new sampleSpec replaces the sample alone", func(t *testing.T) {
		before, others := s.get(sample, ".metadata.uid"), s.get(runs, ".metadata.uid")
		s.up("paused", "false", "tuning.sampleSpec.parameters.numberOfEpochs", "3")
		assert.NotEqual(t, before, s.get(sample, ".metadata.uid"))
		assert.Equal(t, []string{"3"}, s.get(sample, ".spec.parameters.numberOfEpochs"))
		assert.Equal(t, others, s.get(runs, ".metadata.uid"))
		s.awaitField(llmPods, ".status.phase", "Running")
		s.kubectl("delete", "pods", "-l", "app.kubernetes.io/name=gpu-pod")
		awaitFullQuota()
	})

	s.step("protection refuses whatever would delete runs or the cluster", func(t *testing.T) {
		everything := func() []string {
			return slices.Concat(identities(), s.cloudIDs(), s.get("deployments,services,resourcequotas,networkpolicies -A", ".metadata.uid"))
		}
		before := everything()
		assert.Contains(t, s.refused("destroy", "--yes", "--skip-preview"), "protect")
		for key, values := range map[string][2]string{"namespace": {"other", "llm"}, "gcp:zone": {"us-central1-b", "us-central1-a"}} {
			s.Set(key, values[0])
			assert.Contains(t, s.refused("up", "--yes"), "protect", key)
			s.Set(key, values[1])
		}
		s.Set("existingCluster.kubeconfig", s.sandbox.PlainCluster(0, nil).Kubeconfig, "gpuQuota", "2")
		assert.Contains(t, s.refused("up", "--yes"), "protect")
		s.pulumi("config", "rm-all", "existingCluster", "gpuQuota")
		assert.Equal(t, before, everything())
	})

	s.step("up --refresh restores what was deleted by hand, and replaces nothing else", func(t *testing.T) {
		others := func() []string {
			return slices.Concat(identities(), s.get("deployment/rl service/rl service/llm", ".metadata.uid"))
		}
		before := others()
		s.kubectl("delete", "deployment/llm", "resourcequota/gpu-quota")
		for _, resource := range s.sandbox.Resources() {
			if resource.Type == cloud.NodePool && strings.Contains(filepath.Base(resource.ID), "gpu") {
				s.sandbox.DeleteByHand(resource)
			}
		}
		require.Len(t, s.cloudIDs(cloud.NodePool), 1)
		s.pulumi("up", "--yes", "--refresh")
		s.awaitOnNodes(llmPods, poolLabel, "gpu")
		// A run may have got the other new node first. The GPU Pod evicts nothing, and gets the next free GPU.
		s.kubectl("delete", "pods", "-l", "batch.kubernetes.io/job-name")
		s.awaitField(gpuPod, ".status.phase", "Running")
		assert.Len(t, s.get("resourcequota gpu-quota", ".metadata.uid"), 1)
		assert.Equal(t, before, others())
	})

	s.step("the GPU Pod can change while it runs", func(t *testing.T) {
		s.kubectl("annotate", "pods", "-l", "app.kubernetes.io/name=gpu-pod", controlplane.StopAfter+"=5s")
		s.up("gpuPod.command[0]", "second", "deletionProtection", "false")
		assert.Equal(t, []string{"second"}, s.get(gpuPod, ".spec.containers[0].command[0]"))
	})

	s.step("destroy with a run in flight leaves only the APIs and the bucket", func(t *testing.T) {
		s.mustCreate(tuningRun("in-flight", "gpus: 0"))
		s.awaitField("mt in-flight", ".status.state", "Running")

		kept := s.cloudIDs(cloud.Service, cloud.Bucket)
		s.pulumi("destroy", "--yes")
		assert.Equal(t, kept, s.cloudIDs())
		assert.Len(t, s.cloudIDs(cloud.Bucket), 1)
	})
}
