package stack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
)

// These lists stand for users' stacks. A line may be added; one that goes or changes needs an alias.
func TestURNsInUsersStateStayTheSame(t *testing.T) {
	for file, config := range map[string]string{"urns-default.txt": "", "urns-everything.txt": everything} {
		golden, err := os.ReadFile("stack/testdata/" + file)
		require.NoError(t, err)
		graph, _ := mustRun(t, config, true)
		assert.Equal(t, string(golden), strings.Join(graph.URNs(), "\n")+"\n", "Pulumi would delete a resource whose URN changes, and make a new one")
	}
}

// A change to any of these inputs makes the provider replace the resource, and with it the cluster or users' data.
func TestInputsThatReplaceStayTheSame(t *testing.T) {
	graph, _ := mustRun(t, prebuilt, false)
	var lines []string
	for _, row := range []struct{ kind, name, paths string }{
		{"Network", "us-central1-a", "name autoCreateSubnetworks"},
		{"Subnetwork", "us-central1-a", "name region ipCidrRange secondaryIpRanges"},
		{"Account", "nodes", "accountId"},
		{"Bucket", "models-main", "name project"},
		{"Cluster", "gpu-dev", "name location description initialNodeCount networkingMode datapathProvider ipAllocationPolicy privateClusterConfig defaultMaxPodsPerNode"},
		{"NodePool", "system", "nodeConfig"},
		{"NodePool", "gpu", "nodeConfig"},
		{"kubernetes", "kubernetes", "clusterIdentifier"},
		{"Namespace", "main", "metadata.name"},
		{"ServiceAccount", "main/workload", "metadata.name"},
		{"PersistentVolume", "models-main", "spec.csi spec.claimRef"},
		{"PersistentVolumeClaim", "main/models", "metadata.name spec"},
		{"Deployment", "llm", "metadata.name spec.selector"},
		{"Deployment", "rl", "metadata.name spec.selector"},
		{"Service", "rl", "metadata"},
		{"ModelTuning", "example-model-tuning", "spec"},
	} {
		for path := range strings.FieldsSeq(row.paths) {
			lines = append(lines, row.kind+" "+row.name+" "+path+" = "+graph.Get(row.kind, row.name).JSON(path))
		}
	}
	golden, err := os.ReadFile("stack/testdata/replacing-inputs.txt")
	require.NoError(t, err)
	assert.Equal(t, string(golden), strings.Join(lines, "\n")+"\n")
}

func TestEveryURNOfTheFirstReleaseIsStillThere(t *testing.T) {
	released, err := os.ReadFile("stack/testdata/release-1/urns.txt")
	require.NoError(t, err)
	graph, _ := mustRun(t, everything, true)
	assert.Subset(t, graph.URNs(), strings.Fields(string(released)))
}

func TestEveryStackFileOfTheFirstReleaseStillPreviews(t *testing.T) {
	stacktest.HomeWithKubeconfig(t)
	files, _ := filepath.Glob("stack/testdata/release-1/examples/*.yaml")
	require.Len(t, files, 5)
	for _, file := range append(files, "stack/testdata/release-1/Pulumi.dev.yaml") {
		t.Run(file, func(t *testing.T) { mustRun(t, stacktest.StackFile(t, file), true) })
	}
}
