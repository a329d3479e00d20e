package tuning

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/stacktest"
)

func TestTheMostTeamsAndPoolsFitOneArgument(t *testing.T) {
	var pools, teams strings.Builder
	for i := range 99 {
		fmt.Fprintf(&pools, "p%019d: {}, ", i)
	}
	for i := range 200 {
		fmt.Fprintf(&teams, "t%039d: {retired: true}, ", i)
	}
	plan := stacktest.Plan(t, fmt.Sprintf("pools: {%s}\nteams: {%s}", &pools, &teams))
	require.NoError(t, CheckSize(plan))
	flag := longestPlatformFlag(plan)
	t.Log(len(flag), "bytes")
	assert.NoError(t, exec.Command("true", flag).Run())

	document, found := strings.CutPrefix(flag, "--platform=")
	require.True(t, found)
	parsed, err := contract.Parse(document)
	require.NoError(t, err)
	assert.Len(t, parsed.Pools, 100)
	// An outgoing operator of an earlier release reads its successor's document like this.
	var successor struct{ Namespaces map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(document), &successor))
	assert.Len(t, successor.Namespaces, 201)
}

func TestTheLimitIsTheKernels(t *testing.T) {
	longest := strings.Repeat("a", maxArgumentBytes)
	assert.NoError(t, exec.Command("true", longest).Run())
	// The limit is 32 pages, and is larger where pages are.
	if runtime.GOOS == "linux" && runtime.GOARCH == "amd64" {
		assert.ErrorContains(t, exec.Command("true", longest+"a").Run(), "argument list too long")
	}
}
