package cmd

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Either library would add minutes to a first build of the program that has no use for it.
func TestWhatEachProgramLinks(t *testing.T) {
	const pulumi, kubernetes = "github.com/pulumi/", "k8s.io/"
	for program, want := range map[string]struct{ links, lacks string }{
		"..": {pulumi, kubernetes}, "./operator": {kubernetes, pulumi}, "./gpuctl": {kubernetes, pulumi},
	} {
		packages, err := exec.Command("go", "list", "-deps", program).Output()
		require.NoError(t, err)
		assert.Contains(t, string(packages), want.links, program)
		assert.NotContains(t, string(packages), want.lacks, program)
	}
}
