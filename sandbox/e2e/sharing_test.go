//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/harness"
	"gke-gpu-platform/sandbox/toolchain"
)

func gpuJob(name, labels string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {%s}}, spec: {template: {spec: {restartPolicy: Never,
	  containers: [{name: main, image: example.com/work:1, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`, name, labels)
}

func TestTeamsShareGPUsAndGetRoundAStockOut(t *testing.T) {
	t.Parallel()
	require.NoError(t, toolchain.Install(t.Context(), toolchain.Kueue))
	sandbox := harness.New(t)
	s := &stack{Stack: sandbox.StackFrom("dev", "examples/shared-teams.yaml"), t: t, sandbox: sandbox}
	states := func(words string, want ...string) { s.t.Helper(); s.awaitField("mt "+words, ".status.state", want...) }
	const asResearcher = "--as=researcher@example.com"
	running := slices.Repeat([]string{"Running"}, 5)

	s.step("with no L4 in stock, the model and a run go to the fallback", func(t *testing.T) {
		sandbox.SetFaults(cloud.Faults{PoolStaysEmpty: []string{"nvidia-l4"}, IdleSeconds: 3600})
		s.up("gpuPod.enabled", "false", "deletionProtection", "false")
		s.awaitOnNodes(llmPods, poolLabel, "slices")
		states("example-model-tuning", "Succeeded")
		assert.Equal(t, []string{"slices"}, s.get(sample, ".status.pool"))
		pods := s.get(llmPods, ".metadata.uid")
		output := s.pulumi("up", "--yes", "--skip-preview", "--refresh")
		assert.Equal(t, pods, s.get(llmPods, ".metadata.uid"), "an update leaves the standby alone")
		s.assertNowhereInTheClear(output, s.get("secret kueue-webhook-server-cert -n modeltuning-system", `.data.tls\.key`)[0])
	})

	s.step("the model returns when there is stock, and its standby stops only once it is ready", func(t *testing.T) {
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "search", controlplane.RunFor, "1h"))
		own := llmPods + ",!myorg.example.com/standby-pool"
		s.kubectl(append(strings.Fields("annotate "+own), controlplane.Manual+"=true")...)
		sandbox.SetFaults(keepIdleNodes)
		s.awaitOnNodes(own, poolLabel, "gpu")
		assert.Equal(t, []string{"1"}, s.get("deployment llm--slices", ".spec.replicas"))
		s.kubectl(append(strings.Fields("annotate "+own), controlplane.Manual+"-")...)
		s.awaitOnNodes(llmPods, poolLabel, "gpu")
	})

	s.step("a team borrows, its member's Job waits, and the owner takes its GPU back", func(t *testing.T) {
		for i := range 5 {
			s.mustCreate(tuningRun(fmt.Sprint("run-", i), "retries: 0"), "-n", "research", asResearcher)
		}
		states("-n research", running...)
		s.mustCreate(gpuJob("plain", ""), "-n", "research", asResearcher)
		assert.Equal(t, []string{"true"}, s.get("job plain -n research", ".spec.suspend"))
		assert.Contains(t, s.kubectl("get", "workloads", "-n", "research", asResearcher), "job-plain")
		for _, member := range []string{"", "researcher@example.com"} {
			report := s.status(member, "research")
			assert.Equal(t, []string{"job plain WaitingForKueue"}, rows(report, "waiting", "kind", "name", "reason"))
			assert.Equal(t, "research 2 5 3", rows(report, "teams", "name", "guarantee", "inUse", "borrowed")[0])
		}
		s.mustCreate(tuningRun("owner", ""), "-n", "search")
		states("-n search", "Running")
		s.awaitField("mt -n research", ".status.reason", "Reclaimed", "Training", "Training", "Training", "Training")
	})

	s.step("leaving Kueue loses no run, starts the Job, and leaves nothing behind", func(t *testing.T) {
		s.Set("queue", "builtin")
		assert.Contains(t, s.refused("preview"), "queue: is builtin, which has no guarantees, but teams.research.gpuGuarantee is set")
		s.Set("teams.research.gpuGuarantee", "0")
		s.pulumi("config", "rm", "--path", "teams.search.gpuGuarantee")
		pods := s.get("pods -n search", ".metadata.uid")
		s.up()
		assert.NotContains(t, s.kubectl("get", "crds,mutatingwebhookconfigurations,deployments,clusterroles", "-A", "-o", "name"), "kueue")
		assert.Equal(t, pods, s.get("pods -n search", ".metadata.uid"))
		assert.Equal(t, []string{"false"}, s.get("job plain -n research", ".spec.suspend"))
		s.kubectl("delete", "job", "plain", "-n", "research")
		states("-n research", "Queued", "Running", "Running", "Running", "Running")
	})

	s.step("going back to Kueue loses none either", func(t *testing.T) {
		s.kubectl("delete", "mt", "owner", "-n", "search")
		states("-n research", running...)
		s.mustCreate(tuningRun("without", "pool: slices"), "-n", "search")
		states("-n search", "Running")
		s.up("queue", "kueue")
		s.awaitField("clusterqueue gpu-platform-research", ".status.admittedWorkloads", "4")
		states("-n research", running...)
		assert.Equal(t, []string{"1"}, s.get("mt without -n search", ".status.attempts"))
	})

	s.step("a retired team's plain Job gives its GPU back to Kueue", func(t *testing.T) {
		s.mustCreate(gpuJob("left", ""), "-n", "search")
		s.awaitField("pods -l batch.kubernetes.io/job-name=left -n search", ".status.phase", "Running")
		s.up("teams.search.retired", "true")
		s.awaitField(livePods+" -n search", ".metadata.name")
		s.awaitField("clusterqueue gpu-platform-search", ".status.admittedWorkloads", "0")
		s.kubectl("delete", "job", "left", "-n", "search")
		s.up("teams.search.retired", "false")
		states("-n search", "Running")
	})

	s.step("destroy does not hang on admitted or waiting Jobs", func(t *testing.T) {
		s.mustCreate(gpuJob("waits", ""), "-n", "research")
		s.mustCreate(gpuJob("runs", ""), "-n", "search")
		s.awaitField("job runs -n search", ".spec.suspend", "false")
		kept := s.cloudIDs(cloud.Service, cloud.Bucket)
		s.pulumi("destroy", "--yes", "--skip-preview")
		assert.Equal(t, kept, s.cloudIDs())
	})
}

// kueuesOwnManifests are those of its release, with only what this machine needs changed: where Kueue listens, its user and its program's path.
func kueuesOwnManifests(t *testing.T) string {
	download := exec.Command("go", "mod", "download", "-json", "sigs.k8s.io/kueue@v"+toolchain.Kueue.Version)
	download.Dir = t.TempDir()
	answer, err := download.Output()
	require.NoError(t, err)
	var module struct{ Dir string }
	require.NoError(t, json.Unmarshal(answer, &module))
	built, err := exec.Command(toolchain.Kubernetes.Path("kubectl"), "kustomize", filepath.Join(module.Dir, "config/default")).Output()
	require.NoError(t, err)
	documents := slices.DeleteFunc(strings.Split(string(built), "\n---\n"), func(document string) bool { return strings.Contains(document, "\nkind: APIService\n") })
	manifests := strings.Join(documents, "\n---\n")
	for _, change := range [][2]string{
		{"      port: 9443\n", "      port: 10250\n      certDir: /tmp/k8s-webhook-server/serving-certs\n    namespace: kueue-system\n    featureGates: {VisibilityOnDemand: false}\n"},
		{": 9443\n", ": 10250\n"},
		{"        runAsNonRoot: true\n", "        runAsNonRoot: true\n        runAsUser: 65532\n"}, // as its image does
		{"bindAddress: :8443", `bindAddress: "0"`},
		{"      leaderElect: true\n", "      leaderElect: false\n"},
		{"        - --zap-log-level=2\n        command:\n        - /manager\n", ""},
	} {
		require.Contains(t, manifests, change[0])
		manifests = strings.ReplaceAll(manifests, change[0], change[1])
	}
	file := filepath.Join(t.TempDir(), "kueue.yaml")
	require.NoError(t, os.WriteFile(file, []byte(manifests), 0o600))
	return file
}

func TestExistingClusterWithItsOwnKueue(t *testing.T) {
	t.Parallel()
	require.NoError(t, toolchain.Install(t.Context(), toolchain.Kueue))
	sandbox := harness.New(t)
	plane := sandbox.PlainCluster(2, map[string]string{"nvidia.com/gpu.present": "true"})
	s := &stack{Stack: sandbox.StackFrom("dev", "examples/civo.yaml"), t: t, sandbox: sandbox}
	admin := func(args ...string) string {
		return sandbox.Must("kubectl", append([]string{"--kubeconfig", plane.Kubeconfig}, args...)...)
	}
	admin("apply", "--server-side", "--validate=false", "-f", kueuesOwnManifests(t))
	admin("rollout", "status", "deployment/kueue-controller-manager", "-n", "kueue-system", "--timeout=2m")
	theirs := func() string {
		return admin("get", "crd/workloads.kueue.x-k8s.io", "crd/resourceflavors.kueue.x-k8s.io", "mutatingwebhookconfiguration/kueue-mutating-webhook-configuration",
			"-o", "jsonpath={.items[*].metadata.uid} {.items[*].metadata.generation} {.items[*].metadata.annotations}")
	}
	before := theirs()
	s.pulumi("config", "rm", "--path", "existingCluster.runtimeClass")
	s.Set("existingCluster.kubeconfig", plane.Kubeconfig, "deletionProtection", "false", "gpuPod.enabled", "false",
		"rl.enabled", "false", "teams.research.gpuQuota", "1", "teams.research.gpuGuarantee", "1")

	s.step("an update that would install a second Kueue fails, and takes nothing over", func(t *testing.T) {
		assert.Contains(t, s.refused("up", "--yes", "--skip-preview"), "conflict")
		assert.Equal(t, before, theirs())
	})

	s.step("with hasKueue, runs and Jobs go through it, and the Deployments do not", func(t *testing.T) {
		s.up("existingCluster.hasKueue", "true")
		s.settled()
		require.NoError(t, plane.AnnotateNewPods(t.Context(), "llm", controlplane.RunFor, "1h"))
		s.mustCreate(tuningRun("borrower", ""))
		s.awaitField("mt borrower", ".status.state", "Running")
		output, _ := s.create(gpuJob("plain", ""), "-n", "research")
		assert.Contains(t, output, "give it the label kueue.x-k8s.io/queue-name: gpu-platform")
		require.NoError(t, plane.AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		s.mustCreate(gpuJob("plain", "kueue.x-k8s.io/queue-name: gpu-platform"), "-n", "research")
		s.awaitField("mt borrower", ".status.reason", "Reclaimed")
		s.awaitField(livePods+" -n research", ".status.phase", "Running")
		assert.NotContains(t, s.kubectl("get", "workloads", "-o", "name"), "pod-")
	})

	s.step("destroy leaves that Kueue, and the queues go once the member's Job has", func(t *testing.T) {
		s.pulumi("destroy", "--yes", "--skip-preview")
		assert.Equal(t, before, theirs())
		admin("delete", "job", "plain", "-n", "research")
		admin("wait", "--for=delete", "clusterqueues,localqueues,resourceflavors,cohorts", "--all", "-A", "--timeout=2m")
	})
}
