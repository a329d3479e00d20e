package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/stack"
)

func previewedURNs(t *testing.T, config string, program pulumi.RunFunc) []string {
	t.Chdir("../..")
	graph, err := stacktest.Run(t, stacktest.Source(t, config), true, program)
	require.NoError(t, err)
	return graph.URNs()
}

func TestTheReleasedProgramBuildsWhatTodaysDoesFromEachReleasedStackFile(t *testing.T) {
	stacktest.HomeWithKubeconfig(t)
	files, _ := filepath.Glob("examples/*.yaml")
	require.Len(t, files, 5)
	for _, file := range append(files, "Pulumi.dev.yaml") {
		config := stacktest.StackFile(t, file)
		var released, today []string
		t.Run(file, func(t *testing.T) { released = previewedURNs(t, config, program) })
		t.Run(file, func(t *testing.T) {
			today = previewedURNs(t, config, func(ctx *pulumi.Context) error { _, err := stack.Run(ctx); return err })
		})
		// The released program names its layers itself, so it lacks the one that came later.
		today = slices.DeleteFunc(today, func(urn string) bool { return strings.HasPrefix(urn, "gpuplatform:monitoring:") })
		assert.Equal(t, today, released, file)
	}
}

func TestEveryReleasedURNIsStillThere(t *testing.T) {
	released, err := os.ReadFile("urns.txt")
	require.NoError(t, err)
	today, err := os.ReadFile("../urns-everything.txt")
	require.NoError(t, err)
	assert.Subset(t, strings.Fields(string(today)), strings.Fields(string(released)))
}
