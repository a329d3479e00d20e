package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Problem is one thing wrong with the config.
type Problem struct{ Key, Message string }

// Problems is the error that Resolve returns: everything that is wrong, at once.
type Problems []Problem

func (problems Problems) Error() string {
	lines := []string{plural(len(problems), "problem") + " in the stack's config:"}
	for _, problem := range problems {
		lines = append(lines, "  "+problem.Key+": "+problem.Message)
	}
	return strings.Join(lines, "\n")
}

// report collects problems and warnings. Messages write the user's text with %q and nothing else,
// which is how a secret is found and kept out of them.
type report struct {
	secretKeys map[string]bool // top-level keys
	givenKeys  map[string]bool // full paths
	problems   Problems
	warnings   []string
}

var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func (r *report) fail(key, format string, args ...any) {
	// A second complaint about a key is nearly always an echo of the first.
	if !r.failed(key) {
		r.problems = append(r.problems, Problem{key, r.message(key, format, args)})
	}
}

func (r *report) warn(key, format string, args ...any) {
	r.warnings = append(r.warnings, key+": "+r.message(key, format, args))
}

func (r *report) message(key, format string, args []any) string {
	return quotedText.ReplaceAllStringFunc(fmt.Sprintf(format, args...), func(quoted string) string {
		if r.isSecret(key) {
			return "[secret]"
		}
		if runes := []rune(quoted); len(runes) > 100 {
			return string(runes[:100]) + `..."`
		}
		return quoted
	})
}

func (r *report) failed(keys ...string) bool {
	return slices.ContainsFunc(r.problems, func(problem Problem) bool { return slices.Contains(keys, problem.Key) })
}

// isSecret goes by the top-level key: Pulumi does not say which part of it was the secret.
func (r *report) isSecret(key string) bool { return r.secretKeys[topLevel(key)] }

func topLevel(key string) string {
	if end := strings.IndexAny(key, ".["); end >= 0 {
		return key[:end]
	}
	return key
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// oneOf writes choices as "a, b or c".
func oneOf[T any](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = fmt.Sprint(choice)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}
