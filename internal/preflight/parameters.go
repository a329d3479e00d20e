package preflight

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/texttheater/golang-levenshtein/levenshtein"
)

// Rules is the content of the trainer's parameters.json.
type Rules struct {
	LearningRates map[string]map[string]json.Number // by objective, then by method
	Parameters    []Rule
}

// Rule describes one parameter.
type Rule struct {
	Name        string
	Kind        string // number, whole, choice, list or text
	Default     json.RawMessage
	DefaultFrom string // another parameter, whose value is the default
	Least, Most json.Number
	Choices     []string
	Item        string   // the pattern of each item of a list
	ItemForm    string   // that pattern, in words
	OtherNames  []string // what other tools call it, in lower case and without punctuation
	Meaning     string
}

// AllRules reads the rules, once.
var AllRules = sync.OnceValue(func() (rules Rules) {
	if err := json.Unmarshal(document, &rules); err != nil {
		panic(err) // The file is compiled in.
	}
	return rules
})

// Parameters gives a message for each bad name or value.
func Parameters(given map[string]string) (problems []string) {
	rules := AllRules().Parameters
	for _, name := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(rules, func(rule Rule) bool { return rule.Name == name })
		if i < 0 {
			problems = append(problems, fmt.Sprintf("%s is not a parameter; %s", quote(name), nearestName(name, rules)))
		} else if problem := rules[i].problem(strings.TrimFunc(given[name], isPythonSpace)); problem != "" {
			problems = append(problems, name+": "+problem)
		}
	}
	return problems
}

func (r Rule) problem(text string) string {
	switch r.Kind {
	case "text":
		return ""
	case "list":
		pattern := regexp.MustCompile("^(?:" + r.Item + ")$")
		for _, item := range items(text) {
			if !pattern.MatchString(item) {
				return fmt.Sprintf("%s is not %s", quote(item), r.ItemForm)
			}
		}
		return ""
	case "choice":
		if slices.Contains(r.Choices, strings.ToLower(text)) {
			return ""
		}
		return fmt.Sprintf("%s is not one of %s", quote(text), strings.Join(r.Choices, ", "))
	}
	value, whole := pythonFloat(text), r.Kind == "whole"
	if pythonFloat(r.Least.String()) <= value && value <= pythonFloat(r.Most.String()) && (!whole || value == math.Trunc(value)) {
		return ""
	}
	kind, hint := "a number", ""
	if whole {
		kind = "a whole number"
	}
	if strings.Contains(text, ",") {
		hint = "; write it with no comma, as in 1000 or 0.01"
	}
	return fmt.Sprintf("%s is not %s from %s to %s%s", quote(text), kind, r.Least, r.Most, hint)
}

func items(list string) (found []string) {
	for item := range strings.SplitSeq(strings.ReplaceAll(list, "\n", ","), ",") {
		if item = strings.TrimFunc(item, isPythonSpace); item != "" {
			found = append(found, item)
		}
	}
	return found
}

const digits = `\d(_?\d)*`

var decimal = regexp.MustCompile(`^[+-]?(` + digits + `(\.(` + digits + `)?)?|\.` + digits + `)([eE][+-]?` + digits + `)?$`)

// pythonFloat reads a finite number as the trainer's float() does, which unlike Go takes 10_000 and
// the digits of any script, and no hexadecimal. Anything else is NaN, which is in no range.
func pythonFloat(text string) float64 {
	text = strings.Map(asciiDigit, text)
	value, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || !decimal.MatchString(text) {
		return math.NaN()
	}
	return value
}

// asciiDigit relies on Unicode's promise to encode digits in runs of ten, from zero to nine.
func asciiDigit(r rune) rune {
	if !unicode.IsDigit(r) {
		return r
	}
	first := r
	for unicode.IsDigit(first - 1) {
		first--
	}
	return '0' + (r-first)%10
}

// Python also counts the four ASCII separators as white space.
func isPythonSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

func nearestName(name string, rules []Rule) string {
	typed := slices.DeleteFunc([]rune(strings.ToLower(name)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	typed = typed[:min(len(typed), longestQuote)]
	best, likeness := "", 0.55 // A name that is less alike than this is not taken for a misspelling.
	for _, rule := range rules {
		for _, known := range append([]string{strings.ToLower(rule.Name)}, rule.OtherNames...) {
			if ratio := levenshtein.RatioForStrings(typed, []rune(known), levenshtein.DefaultOptions); ratio > likeness {
				best, likeness = rule.Name, ratio
			}
		}
	}
	if best == "" {
		return "docs/reference/parameters.md lists them"
	}
	return "did you mean " + best + "?"
}

const longestQuote = 80

func quote(text string) string {
	if runes := []rune(text); len(runes) > longestQuote {
		text = string(runes[:longestQuote]) + "..."
	}
	return strconv.Quote(text)
}
