package decode

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

// Problem is one thing wrong with the config.
type Problem struct{ Key, Message string }

// Problems is an error that lists everything that is wrong with the config.
type Problems []Problem

func (problems Problems) Error() string {
	lines := []string{words.Plural(len(problems), "problem") + " in the stack's config:"}
	for _, problem := range problems {
		lines = append(lines, "  "+problem.Key+": "+problem.Message)
	}
	return strings.Join(lines, "\n")
}

// Report collects problems and warnings, so that the user sees all of them at once.
// A message must write the user's text with %q: that is how the Report finds a secret and hides it.
type Report struct {
	SecretKeys map[string]bool // the top-level keys that were set with --secret
	GivenKeys  map[string]bool // the full path of each key that the user set
	Problems   Problems
	Warnings   []string
}

var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Fail records a problem with a key.
func (r *Report) Fail(key, format string, args ...any) {
	// Only a key's first problem is kept, since a second one nearly always follows from it.
	if !r.Failed(key) {
		r.Problems = append(r.Problems, Problem{key, r.message(key, format, args)})
	}
}

// Warn records something that does not stop an update.
func (r *Report) Warn(key, format string, args ...any) {
	r.Warnings = append(r.Warnings, key+": "+r.message(key, format, args))
}

func (r *Report) message(key, format string, args []any) string {
	return quotedText.ReplaceAllStringFunc(fmt.Sprintf(format, args...), func(quoted string) string {
		if r.IsSecret(key) {
			return "[secret]"
		}
		if runes := []rune(quoted); len(runes) > 100 {
			return string(runes[:100]) + `..."`
		}
		return quoted
	})
}

// Failed reports whether any of the keys already has a problem.
func (r *Report) Failed(keys ...string) bool {
	return slices.ContainsFunc(r.Problems, func(problem Problem) bool { return slices.Contains(keys, problem.Key) })
}

// IsSecret reports whether the key's top-level key was set with --secret. Pulumi does not say which part of a section was the secret.
func (r *Report) IsSecret(key string) bool { return r.SecretKeys[topLevel(key)] }

func topLevel(key string) string {
	if end := strings.IndexAny(key, ".["); end >= 0 {
		return key[:end]
	}
	return key
}
