//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/harness"
)

const poolLabel = `myorg\.example\.com/pool`

// An idle node takes the finished GPU Pod with it, and the tests want to see where that ran.
var keepIdleNodes = cloud.Faults{IdleSeconds: 3600}

// stack adds what these tests ask of a stack again and again.
type stack struct {
	*harness.Stack
	t       *testing.T
	sandbox *harness.Sandbox
	// kubeconfig is the exported one, saved once an update: each call of the CLI takes a second.
	kubeconfig string
}

func newStack(t *testing.T, pairs ...string) *stack {
	sandbox := harness.New(t)
	s := &stack{Stack: sandbox.Stack("dev"), t: t, sandbox: sandbox}
	sandbox.SetFaults(keepIdleNodes)
	if len(pairs) > 0 {
		s.Set(pairs...)
	}
	return s
}

// step runs one part of a scenario. The parts build on each other, so the first failure ends it.
func (s *stack) step(name string, body func(t *testing.T)) {
	parent := s.t
	passed := parent.Run(name, func(t *testing.T) {
		s.t = t
		defer func() { s.t = parent }()
		body(t)
	})
	if !passed {
		parent.FailNow()
	}
}

func (s *stack) Set(pairs ...string) {
	s.t.Helper()
	args := []string{"config", "set-all", "--path"}
	for pair := range slices.Chunk(pairs, 2) {
		args = append(args, "--plaintext", pair[0]+"="+pair[1])
	}
	s.pulumi(args...)
}

func (s *stack) Kubectl(args ...string) (string, error) {
	if s.kubeconfig == "" {
		s.kubeconfig = filepath.Join(s.sandbox.Project, s.Name+".kubeconfig")
		require.NoError(s.t, os.WriteFile(s.kubeconfig, []byte(s.Must("stack", "output", "kubeconfig", "--show-secrets")), 0o600))
	}
	return s.sandbox.Run("kubectl", append([]string{"--kubeconfig", s.kubeconfig}, args...)...)
}

func (s *stack) pulumi(args ...string) string {
	s.t.Helper()
	output, err := s.Pulumi(args...)
	require.NoError(s.t, err, output)
	return output
}

// up sets pairs of key and value, and updates as a user does, with a preview.
func (s *stack) up(pairs ...string) string {
	s.t.Helper()
	if len(pairs) > 0 {
		s.Set(pairs...)
	}
	s.kubeconfig = ""
	return s.pulumi("up", "--yes")
}

func (s *stack) refused(args ...string) string {
	s.t.Helper()
	output, err := s.Pulumi(args...)
	require.Error(s.t, err, output)
	return output
}

func (s *stack) kubectl(args ...string) string {
	s.t.Helper()
	output, err := s.Kubectl(args...)
	require.NoError(s.t, err, output)
	return strings.TrimSpace(output)
}

// get lists one field of the objects that the words name, sorted.
func (s *stack) get(words, field string) []string {
	s.t.Helper()
	args := append([]string{"get"}, strings.Fields(words)...)
	values := strings.Fields(s.kubectl(append(args, "--no-headers", "--ignore-not-found", "-o", "custom-columns=VALUE:"+field)...))
	slices.Sort(values)
	return values
}

func (s *stack) await(want []string, observe func() []string) {
	s.t.Helper()
	var got []string
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
		if got = observe(); slices.Equal(want, got) {
			return
		}
	}
	require.Equal(s.t, want, got, s.kubectl("get", "nodes,pods,mt", "-A", "-o", "wide"))
}

func (s *stack) awaitField(words, field string, want ...string) {
	s.t.Helper()
	s.await(want, func() []string { return s.get(words, field) })
}

// awaitOnNodes waits until the nodes of the pods that the words name have these values of a label.
func (s *stack) awaitOnNodes(words, label string, want ...string) {
	s.t.Helper()
	s.await(want, func() (values []string) {
		for _, node := range s.get(words, ".spec.nodeName") {
			if node != "<none>" {
				values = append(values, s.get("node "+node, ".metadata.labels."+label)...)
			}
		}
		return values
	})
}

const (
	llmPods = "pods -l app.kubernetes.io/name=llm"
	gpuPod  = "pods -l app.kubernetes.io/name=gpu-pod"
	sample  = "mt example-model-tuning"
	// A run keeps the pod that prepared its data, which has ended and holds nothing.
	livePods = "pods --field-selector=status.phase!=Succeeded"
)

// settled waits for the default workloads to have run.
func (s *stack) settled() {
	s.t.Helper()
	s.awaitField(llmPods, ".status.phase", "Running")
	s.awaitField(sample, ".status.state", "Succeeded")
}

// create sends a manifest, and returns what the API server said to it.
func (s *stack) create(manifest string, args ...string) (string, error) {
	file := filepath.Join(s.sandbox.Project, "manifest.yaml")
	require.NoError(s.t, os.WriteFile(file, []byte(manifest), 0o600))
	return s.Kubectl(append([]string{"create", "-f", file}, args...)...)
}

func (s *stack) mustCreate(manifest string, args ...string) {
	s.t.Helper()
	output, err := s.create(manifest, args...)
	require.NoError(s.t, err, output)
}

// createRunsInOrder lets each run be prepared before it creates the next, which could otherwise join the queue first.
func (s *stack) createRunsInOrder(namespace, moreSpec string, names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.mustCreate(tuningRun(name, moreSpec), "-n", namespace)
		s.awaitField("mt "+name+" -n "+namespace, ".status.preparation", "Done")
	}
}

// pod keeps running. With GPUs it asks for the named pool.
func pod(name, pool string, gpus int) string {
	selector, resources := "", ""
	if gpus > 0 {
		selector, resources = "myorg.example.com/pool: "+pool, fmt.Sprintf("limits: {nvidia.com/gpu: %d}", gpus)
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {test: "yes"}},
  spec: {nodeSelector: {%s}, containers: [{name: main, image: example.com/work:1, resources: {%s}}]}}`, name, selector, resources)
}

// podWith and jobWith have no GPU, and more fields in the pod's spec.
func podWith(moreSpec string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {generateName: with-, labels: {test: "yes"}},
  spec: {containers: [{name: main, image: example.com/work:1}], ` + moreSpec + `}}`
}

func jobWith(pods int, cpu, moreSpec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {generateName: with-, labels: {test: "yes"}}, spec: {parallelism: %d, template: {spec: {restartPolicy: Never,
  containers: [{name: main, image: example.com/work:1, resources: {requests: {cpu: %s, memory: 1Mi}}}], %s}}}}`, pods, cpu, moreSpec)
}

func tuningRun(name, moreSpec string) string {
	return fmt.Sprintf(`{apiVersion: myorg.example.com/v1, kind: ModelTuning, metadata: {name: %s}, spec: {dataSetName: my-dataset, %s}}`, name, moreSpec)
}

// cloudIDs lists the stand-in's resources of the given types, or of all types.
func (s *stack) cloudIDs(types ...string) []string {
	var ids []string
	for _, resource := range s.sandbox.Resources() {
		if len(types) == 0 || slices.Contains(types, resource.Type) {
			ids = append(ids, resource.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// assertNowhereInTheClear looks in the state and its history, the logs, the stack file, the pods, and the given output.
func (s *stack) assertNowhereInTheClear(output string, markers ...string) {
	s.t.Helper()
	places := map[string]string{
		"output":    output + s.pulumi("preview", "--diff", "--show-sames", "--show-config") + s.pulumi("stack", "output", "--json"),
		"pod specs": s.kubectl("get", "pods,deployments,jobs,configmaps", "-A", "-o", "yaml"),
	}
	read := func(path string) {
		contents, err := os.ReadFile(path)
		require.NoError(s.t, err)
		places[path] = string(contents)
	}
	read(s.sandbox.StackFile("dev"))
	require.NoError(s.t, filepath.WalkDir(s.sandbox.Path(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && (strings.Contains(path, "/.pulumi/") || strings.HasSuffix(path, ".log")) {
			read(path)
		}
		return nil
	}))
	sawState := false
	for place, text := range places {
		sawState = sawState || strings.Contains(text, `"ciphertext"`)
		for _, marker := range markers {
			assert.False(s.t, strings.Contains(text, marker), "a secret stands in %s", place)
		}
	}
	require.True(s.t, sawState, "the state was not among the files read")
}
