package contract

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryFieldThatTheStackWritesIsUnderstood(t *testing.T) {
	golden, err := os.ReadFile("testdata/platform.json")
	require.NoError(t, err)
	p, err := Parse(string(golden))
	require.NoError(t, err)
	assert.Equal(t, []any{false, true, []int{1}}, []any{p.IsTeam("llm"), p.IsTeam("a"), p.Replicas("gpu")})
	require.NotEmpty(t, p.Pools)
	for _, pool := range p.Pools {
		assert.True(t, pool.sized())
		assert.NotEmpty(t, pool.NodeSelector)
		assert.Equal(t, pool.MaxUnitsPerPod, p.Footprint(pool, pool.MaxUnitsPerPod), "the largest pod must fit its node")
	}
}

func TestBadDocumentsAreRefused(t *testing.T) {
	for document, cause := range map[string]string{
		``:   "EOF",
		`{}`: "needs a trainerImage",
		`{"trainerImage": "a", "namespaces": {"b": {}}}`: "a mainNamespace",
		`{"pools": {"gpu": {"colour": 1}}}`:              `unknown field "colour"`,
	} {
		_, err := Parse(document)
		assert.ErrorContains(t, err, cause)
	}
}

func TestPodGetsItsShareOfTheNode(t *testing.T) {
	p := &Platform{Sidecar: Amount{250, 256}}
	pool := func(units, milliCPU, memoryMiB int) Pool {
		return Pool{UnitsPerNode: units, Amount: Amount{milliCPU, memoryMiB}}
	}
	for name, c := range map[string]struct {
		pool           Pool
		units          int
		request, limit Amount
		footprint      int
	}{
		"the whole node": {pool(1, 3000, 12000), 1, Amount{2000, 10544}, Amount{3700, 12768}, 1},
		"a quarter":      {pool(8, 80000, 640000), 2, Amount{14750, 143744}, Amount{80700, 160000}, 2},
		"a thin slice":   {pool(8, 3000, 12000), 1, Amount{358, 3753}, Amount{3700, 4096}, 3},
		"a small node":   {pool(1, 600, 3000), 1, Amount{200, 2744}, Amount{1300, 3768}, 1},
		"unknown":        {Pool{}, 2, Amount{2000, 16384}, Amount{16000, 65536}, 2},
		"no GPU":         {Pool{}, 0, Amount{1000, 4096}, Amount{4000, 8192}, 0},
	} {
		request, limit := p.PodSize(c.pool, c.units)
		assert.Equal(t, []any{c.request, c.limit, c.footprint}, []any{request, limit, p.Footprint(c.pool, c.units)}, name)
	}
}
