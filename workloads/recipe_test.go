package workloads

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Go's overlay lets this follow the manual's recipe without changing the checkout.
func TestTheManualsRecipeAddsAWorkload(t *testing.T) {
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	read := func(file string) string {
		text, err := os.ReadFile(filepath.Join(root, file))
		require.NoError(t, err)
		return string(text)
	}
	lineGoesBefore := map[string]string{"settings/config.go": "\tLLM ", "workloads/workloads.go": "\t\tcase \"rl\":"}
	steps := regexp.MustCompile("(?s)`(\\w+/\\w+\\.go)`[^`]*:\n\n```go\n(.*?)```").FindAllStringSubmatch(read("docs/develop/extending.md"), -1)
	require.Len(t, steps, 4, "a file and a line in each of two packages")

	overlay, scratch := map[string]string{}, t.TempDir()
	for _, step := range steps {
		file, code := step[1], step[2]
		if next, isLine := lineGoesBefore[file]; isLine {
			code = strings.Replace(read(file), next, code+next, 1)
		}
		changed := filepath.Join(scratch, strings.ReplaceAll(file, "/", "-"))
		require.NoError(t, os.WriteFile(changed, []byte(code), 0o600))
		overlay[filepath.Join(root, file)] = changed
	}
	encoded, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(scratch, "overlay.json"), encoded, 0o600))
	output, err := exec.Command("go", "test", "-vet=off", "-overlay", filepath.Join(scratch, "overlay.json"), "./testdata/recipe").CombinedOutput()
	require.NoError(t, err, string(output))
}
