package settings

import (
	"strings"

	"github.com/texttheater/golang-levenshtein/levenshtein"
)

// nearest is the choice that the word most resembles.
func nearest(word string, choices []string) (best string, plausible bool) {
	typed := []rune(strings.ToLower(word))
	typed = typed[:min(len(typed), 64)]
	least := -1
	for _, choice := range choices {
		distance := levenshtein.DistanceForStrings(typed, []rune(strings.ToLower(choice)), levenshtein.DefaultOptionsWithSub)
		if least < 0 || distance < least {
			best, least = choice, distance
		}
	}
	return best, least >= 0 && least <= max(2, len(typed)/2)
}

// suggest offers the nearest choice or, when none is close, all of them.
func suggest(word string, choices []string) string {
	if best, plausible := nearest(word, choices); plausible {
		return "did you mean " + best + "?"
	}
	return "use " + oneOf(choices)
}
