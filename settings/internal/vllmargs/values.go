package vllmargs

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

var (
	// 1k is 1000 and 1K is 1024. Only the first kind may have a fraction.
	sizePattern = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)[kmgt]|(\d+)[KMGT])$`)
	// vLLM also takes such sizes in a config's JSON, without quotes.
	sizeInJSON = regexp.MustCompile(`(\d)[kmgtKMGT]\b`)
)

var kindsOfValue = map[string]string{
	"int": "a whole number", "float": "a number", "size": "a whole number, or a size such as 8k",
	"length": "auto, or a length such as 4096 or 8k", "json": "JSON",
}

// checkValues returns "" if vLLM takes them all.
func (u use) checkValues() string {
	if len(u.keys) > 0 {
		return u.checkKeys(u.keys[:1])
	}
	for _, value := range u.values {
		if u.Nullable && (value == "" || value == "None") {
			continue
		}
		number, isOfItsKind := u.parse(strings.TrimSpace(value))
		choice := value
		if u.Type == "int" {
			choice = fmt.Sprint(number)
		}
		switch bound := u.brokenBound(number); {
		case !isOfItsKind:
			return fmt.Sprintf("%s takes %s, and vLLM would exit on %q", u.name, kindsOfValue[u.Type], value)
		case u.Choices != nil && !slices.ContainsFunc(u.Choices, func(c any) bool { return fmt.Sprint(c) == choice }):
			return fmt.Sprintf("%s takes %s, and vLLM would exit on %q", u.name, words.OneOf(u.Choices), value)
		case bound != "":
			return fmt.Sprintf("%s must be %s, and vLLM would exit on %q", u.name, bound, value)
		case u.Keys != nil:
			var object map[string]any
			if json.Unmarshal(sizeInJSON.ReplaceAll([]byte(value), []byte("$1")), &object) != nil {
				return fmt.Sprintf("%s takes a JSON object, and vLLM would exit on %q", u.name, value)
			}
			return u.checkKeys(slices.Sorted(maps.Keys(object)))
		}
	}
	return ""
}

func (u use) checkKeys(keys []string) string {
	for _, key := range keys {
		if u.Keys != nil && !slices.Contains(u.Keys, key) {
			return fmt.Sprintf("%s has no key %q, and vLLM would exit; %s", u.name, key, words.Suggest(key, u.Keys))
		}
	}
	return ""
}

// parse takes every unit of a size for a thousand, which is enough to compare the size with 0 or 1.
func (f flag) parse(text string) (number float64, ok bool) {
	size := sizePattern.FindStringSubmatch(text)
	// Python takes 1_000 for a number.
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case f.Type == "json":
		return 0, json.Valid([]byte(text)) || f.Keys != nil && json.Valid(sizeInJSON.ReplaceAll([]byte(text), []byte("$1")))
	case f.Type == "length" && (strings.EqualFold(text, "auto") || text == "-1"):
		return 0, true
	case (f.Type == "size" || f.Type == "length") && size != nil:
		number, _ = strconv.ParseFloat(size[1]+size[2], 64)
		return number * 1000, number > 0 || f.Type == "size"
	case f.Type == "float":
		number, err := strconv.ParseFloat(digits, 64)
		return number, err == nil
	case kindsOfValue[f.Type] != "":
		whole, err := strconv.ParseInt(digits, 10, 64)
		return float64(whole), err == nil && (f.Type != "length" || whole > 0)
	}
	return 0, true
}

// number returns 0 for a flag that is not given.
func (u use) number() (number float64) {
	if len(u.values) > 0 {
		number, _ = u.parse(u.values[0])
	}
	return number
}

func (f flag) brokenBound(number float64) string {
	switch {
	case f.Gt != nil && number <= *f.Gt:
		return fmt.Sprint("above ", *f.Gt)
	case f.Ge != nil && number < *f.Ge:
		return fmt.Sprint("at least ", *f.Ge)
	case f.Lt != nil && number >= *f.Lt:
		return fmt.Sprint("below ", *f.Lt)
	case f.Le != nil && number > *f.Le:
		return fmt.Sprint("at most ", *f.Le)
	}
	return ""
}
