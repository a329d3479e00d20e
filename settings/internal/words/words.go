// Package words phrases the parts that many messages share: counts, choices and spelling suggestions.
package words

import (
	"fmt"
	"slices"
	"strings"

	"github.com/texttheater/golang-levenshtein/levenshtein"
)

// Nearest is the choice that the word most resembles. It is plausible if a slip of the fingers could explain the difference.
func Nearest(word string, choices []string) (best string, plausible bool) {
	typed := []rune(strings.ToLower(word))
	typed = typed[:min(len(typed), 64)]
	distanceTo := func(choice string) int {
		return levenshtein.DistanceForStrings(typed, []rune(strings.ToLower(choice)), levenshtein.DefaultOptionsWithSub)
	}
	best = slices.MinFunc(choices, func(a, b string) int { return distanceTo(a) - distanceTo(b) })
	return best, distanceTo(best) <= max(2, len(typed)/2)
}

// Suggest offers the nearest choice or, when none is close, all of them.
func Suggest(word string, choices []string) string {
	if best, plausible := Nearest(word, choices); plausible {
		return "did you mean " + best + "?"
	}
	return "use " + OneOf(choices)
}

// Plural writes a count with its noun, as "2 GPUs".
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// OneOf writes choices as "a, b or c".
func OneOf[T any](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = fmt.Sprint(choice)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}
