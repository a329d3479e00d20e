//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
)

func TestAProgramInAnotherModuleGetsTheSameURNsAndAddsItsOwn(t *testing.T) {
	t.Parallel()
	sandbox := harness.New(t)
	pulumi := func(args ...string) string {
		return sandbox.Must("pulumi", append([]string{"-C", "examples/own-resources"}, args...)...)
	}
	pulumi("stack", "init", "dev")
	pulumi("config", "set", "gcp:project", harness.ProjectID)
	preview := pulumi("preview", "--json")

	var urns []string
	for _, match := range regexp.MustCompile(`"urn": "urn:pulumi:dev::own-resources::([^"]+)"`).FindAllStringSubmatch(preview, -1) {
		urns = append(urns, match[1])
	}
	platforms, err := os.ReadFile("../../stack/testdata/urns-default.txt")
	require.NoError(t, err)
	assert.Subset(t, urns, strings.Fields(string(platforms)))
	assert.Subset(t, urns, []string{"gcp:storage/bucket:Bucket::reports", "kubernetes:core/v1:ConfigMap::reports"})
	assert.Contains(t, preview, `"age": 30`)
}
