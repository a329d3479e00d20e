package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

var truthOfWord = map[string]bool{
	"true": true, "yes": true, "on": true, "1": true,
	"false": false, "no": false, "off": false, "0": false,
}

// The form in which Pulumi passes on an unquoted value that YAML read as a date or a time.
var yamlDatePattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)? [+-]\d{4} ([A-Z]+|[+-]\d+)$`)

// scalar decodes text, a whole number or a boolean. What it cannot read, it reports and leaves at its default.
func (d *Decoder) scalar(key string, value any, into reflect.Value, tag reflect.StructTag) {
	as := tag.Get("as")
	text, ok := d.text(key, value, into.Kind() != reflect.String || as == "text")
	if !ok {
		return
	}
	if as == "verbatim" || as == "text" {
		into.SetString(text)
		return
	}
	text = unquote(text)
	word := strings.ToLower(text)
	truth, isTruth := truthOfWord[word]
	choices := tag.Get("oneOf")
	switch {
	case word == "":
		d.Fail(key, "is empty; give it a value, or remove it")
	case as == "off" && (isTruth && !truth || word == "none"):
		into.SetZero()
	case into.Kind() == reflect.Bool && !isTruth:
		d.Fail(key, "%q is not true or false", text)
	case into.Kind() == reflect.Bool:
		into.SetBool(truth)
	case into.Kind() == reflect.Int:
		d.wholeNumber(key, word, into, tag.Get("range"))
	case choices != "" && !slices.Contains(strings.Split(choices, ","), word):
		d.Fail(key, "%q is not known; use %s", text, words.OneOf(strings.Split(choices, ",")))
	case as == "":
		into.SetString(text)
	default:
		into.SetString(word)
	}
}

// unquote drops spaces, and the quotes that a shell left around the whole value.
// A text such as "a": "b" starts and ends with quotes that are not a pair.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	for _, quote := range []string{`"`, `'`} {
		if len(text) < 2 || !strings.HasPrefix(text, quote) || !strings.HasSuffix(text, quote) {
			continue
		}
		if inner := text[1 : len(text)-1]; !strings.Contains(inner, quote) || json.Valid([]byte(inner)) {
			return unquote(inner)
		}
	}
	return text
}

// text returns a single value as text. It reports false, and a problem, if the value is a list or a section, too long, or changed by YAML.
func (d *Decoder) text(key string, value any, takesFractions bool) (string, bool) {
	var text string
	switch value := value.(type) {
	case nil:
	case string, bool:
		text = fmt.Sprint(value)
	case json.Number:
		text = value.String()
		if !takesFractions && strings.ContainsAny(text, ".eE") {
			d.Fail(key, "%q was read as a number, which turns 1.10 into 1.1; put it in quotes in the stack file", text)
			return "", false
		}
	default:
		d.Fail(key, "is %s, but takes one value; in --path, a name with dots goes in brackets and double quotes", describe(value))
		return "", false
	}
	switch {
	case len(text) > maxTextBytes:
		d.Fail(key, "is %d bytes long; the limit is %d", len(text), maxTextBytes)
	case yamlDatePattern.MatchString(text):
		d.Fail(key, "%q was read as a date, which loses how it was written; put it in quotes in the stack file", text)
	case strings.ContainsRune(text, 0):
		d.Fail(key, "holds a NUL character; remove it")
	default:
		return text, true
	}
	return "", false
}

func (d *Decoder) wholeNumber(key, text string, into reflect.Value, bounds string) {
	lowText, highText, _ := strings.Cut(bounds, ",")
	low, _ := strconv.Atoi(lowText)
	high, _ := strconv.Atoi(highText)
	switch number, err := strconv.Atoi(text); {
	case errors.Is(err, strconv.ErrSyntax):
		d.Fail(key, "%q is not a whole number from %d to %d; write digits only", text, low, high)
	case number < low:
		d.Fail(key, "%q is too small: the least is %d; use a number from %d to %d", text, low, low, high)
	case number > high:
		d.Fail(key, "%q is too large: the most is %d; use a number from %d to %d", text, high, low, high)
	default:
		into.SetInt(int64(number))
	}
}
