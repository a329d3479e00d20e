package harness

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/process"
)

// Stack runs pulumi on one stack, whichever is selected.
type Stack struct {
	Name    string
	sandbox *Sandbox
}

// Stack makes a stack with the dev environment's config.
func (s *Sandbox) Stack(name string) *Stack { return s.StackFrom(name, "Pulumi.dev.yaml") }

// StackFrom makes a stack with the config in a file of the project or, given "", with none.
func (s *Sandbox) StackFrom(name, source string) *Stack {
	s.t.Helper()
	if source == "" {
		require.NoError(s.t, os.RemoveAll(s.StackFile(name)))
	} else {
		require.NoError(s.t, s.CopyConfig(source, name))
	}
	s.Must("pulumi", "stack", "init", name, "--no-select")
	return &Stack{Name: name, sandbox: s}
}

func (st *Stack) args(args []string) []string {
	at := slices.Index(args, "--")
	if at < 0 {
		at = len(args)
	}
	return slices.Insert(slices.Clone(args), at, "--stack", st.Name)
}

// Start runs pulumi in the background.
func (st *Stack) Start(args ...string) *Running { return st.sandbox.start("pulumi", st.args(args)...) }

// Pulumi runs pulumi, and returns what it wrote to stdout and stderr.
func (st *Stack) Pulumi(args ...string) (string, error) { return st.Start(args...).Wait() }

// Must runs pulumi, fails the test if pulumi fails, and returns its stdout.
func (st *Stack) Must(args ...string) string {
	st.sandbox.t.Helper()
	out, err := process.Output(st.sandbox.command("pulumi", st.args(args)...))
	require.NoError(st.sandbox.t, err, out)
	return out
}

// Outputs returns the stack's outputs, secrets included.
func (st *Stack) Outputs() (outputs map[string]any) {
	st.sandbox.t.Helper()
	require.NoError(st.sandbox.t, json.Unmarshal([]byte(st.Must("stack", "output", "--json", "--show-secrets")), &outputs))
	return outputs
}

// Plane returns the control plane of the stack's GKE cluster.
func (st *Stack) Plane() *controlplane.Plane {
	st.sandbox.t.Helper()
	name, _ := st.Outputs()["cluster_name"].(string)
	_, plane, err := st.sandbox.FindCluster("name", name)
	require.NoError(st.sandbox.t, err)
	require.NotNil(st.sandbox.t, plane, "the stand-in cloud has no cluster %v", name)
	return plane
}
