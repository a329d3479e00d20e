// Package docs checks the manual's links.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("..")
	// These hold what tools write, and the files of earlier releases, which name the pages of their own time.
	skippedFolders = regexp.MustCompile(`^(bin|dist|\.(git|sandbox|venv|\w+_cache)|release-\d+|released-run|__pycache__)$`)
	textFiles      = []string{".md", ".go", ".py", ".sh", ".json", ".yaml", ".yml", ".toml", ""}

	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	link         = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	namedPage    = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkAndNamedPageExists(t *testing.T) {
	var links, namedPages int
	require.NoError(t, fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && skippedFolders.MatchString(entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !slices.Contains(textFiles, path.Ext(file)):
			return nil
		}
		text := read(t, file)
		for _, page := range namedPage.FindAllString(text, -1) {
			namedPages++
			assertExists(t, file, page)
		}
		if path.Ext(file) != ".md" {
			return nil
		}
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			links++
			target := match[1]
			if strings.HasPrefix(target, "#") {
				target = path.Base(file) + target
			}
			assertExists(t, file, path.Join(path.Dir(file), target))
		}
		return nil
	}))
	assert.Positive(t, links)
	assert.Positive(t, namedPages)
}

// assertExists checks a path from the repository's root, and its anchor if it has one.
func assertExists(t *testing.T, source, target string) {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	_, err := fs.Stat(repository, file)
	if !assert.NoError(t, err, "%s names %s", source, target) || !hasAnchor {
		return
	}
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, file), ""), -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	assert.Contains(t, anchors, anchor, "%s names %s", source, target)
}

func read(t *testing.T, file string) string {
	text, err := fs.ReadFile(repository, file)
	require.NoError(t, err)
	return string(text)
}
