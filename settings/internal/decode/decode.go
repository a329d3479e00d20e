// Package decode fills a struct from a stack's config, reading values as people really type them.
// The struct's tags say what each key accepts:
//
//	key    the name in the stack file
//	range  the least and the most that a number may be
//	oneOf  the words that a value may be
//	as     "name" ignores letter case; "verbatim" changes nothing; "text" also accepts a number, and keeps the case of a map's names;
//	       "off" accepts off, false and none for the zero value
//	alone  the name under which a map takes a single value that is given in its place
//	only   "google" marks a key that means nothing on an existing cluster
//	secret "kept" marks a key that stays encrypted in the state when it is set with --secret
package decode

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gke-gpu-platform/settings/internal/words"
)

// These limits are well above real use. They make an absurd config fail quickly.
const (
	maxEntries   = 200 // in any one list or map, such as teams
	maxTextBytes = 64 << 10
)

// Decoder reads Pulumi's values, in which any scalar may arrive as text, and a top-level section or list arrives as JSON.
type Decoder struct {
	*Report
	// SetDefaults is called with a pointer to each struct before its keys are read.
	SetDefaults func(section any)
	// AdviceOn explains an unknown key for which a spelling suggestion would mislead. Otherwise it returns "".
	AdviceOn func(section any, name string) string

	GoogleKeys []string        // the given keys that are tagged only:"google"
	KeptSecret map[string]bool // the top-level keys that are, or hold, a given key tagged secret:"kept"
}

// Decode fills the struct that into points to, and adds what it can't read to the Report.
func (d *Decoder) Decode(values map[string]any, into any) {
	d.KeptSecret = map[string]bool{}
	d.section("", values, reflect.ValueOf(into).Elem())
}

func (d *Decoder) decode(key string, value any, into reflect.Value, tag reflect.StructTag) {
	switch into.Kind() {
	case reflect.Pointer:
		decoded := reflect.New(into.Type().Elem())
		d.decode(key, value, decoded.Elem(), tag)
		// A scalar that can't be read keeps its default, so that later checks don't complain of a 0.
		if !d.Failed(key) || decoded.Elem().Kind() == reflect.Struct {
			into.Set(decoded)
		}
	case reflect.Struct:
		d.section(key, value, into)
	case reflect.Map:
		d.mapping(key, value, into, tag)
	case reflect.Slice:
		if into.Type().Elem().Kind() == reflect.Struct {
			d.sections(key, value, into)
		} else {
			d.list(key, value, into, tag)
		}
	default:
		d.scalar(key, value, into, tag)
	}
}

// Fields lists a section's keys, those of embedded structs included.
func Fields(section reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(section) {
		if name := field.Tag.Get("key"); name != "" {
			fields[name] = field
		}
	}
	return fields
}

func (d *Decoder) section(key string, value any, into reflect.Value) {
	d.SetDefaults(into.Addr().Interface())
	fields := Fields(into.Type())
	entries := d.entries(key, value)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		path := cmp.Or(strings.TrimPrefix(key+"."+name, "."), `""`)
		field, known := fields[name]
		advice := d.AdviceOn(into.Addr().Interface(), name)
		parent, _, dotted := strings.Cut(name, ".")
		switch _, parentKnown := fields[parent]; {
		case known:
			d.GivenKeys[path] = true
			if field.Tag.Get("only") == "google" {
				d.GoogleKeys = append(d.GoogleKeys, path)
			}
			if field.Tag.Get("secret") == "kept" {
				d.KeptSecret[topLevel(path)] = true
			}
			d.decode(path, entries[name], into.FieldByIndex(field.Index), field.Tag)
		case advice != "":
			d.Fail(path, "is not a key: %s", advice)
		case dotted && parentKnown:
			d.Fail(path, "is one key with a dot in its name; remove it, and set it with pulumi config set --path %s VALUE", path)
		default:
			nearest, _ := words.Nearest(name, slices.Sorted(maps.Keys(fields)))
			d.Fail(path, "is not a known key; did you mean %s? docs/reference/config.md lists the keys", nearest)
		}
	}
}

func (d *Decoder) sections(key string, value any, into reflect.Value) {
	switch items, isList := parseJSON(value).([]any); {
	case !isList:
		d.Fail(key, "%s is not a list; set each item's keys with pulumi config set --path '%s[0].KEY' VALUE", describe(value), key)
	case len(items) > maxEntries:
		d.Fail(key, "has %d entries; the limit is %d", len(items), maxEntries)
	default:
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			d.section(fmt.Sprintf("%s[%d]", key, i), item, into.Index(i))
		}
	}
}

func (d *Decoder) mapping(key string, value any, into reflect.Value, tag reflect.StructTag) {
	into.Set(reflect.MakeMap(into.Type()))
	alone := tag.Get("alone")
	if _, isMap := parseJSON(value).(map[string]any); alone != "" && !isMap {
		entry := reflect.New(into.Type().Elem()).Elem()
		d.decode(key, value, entry, tag)
		into.SetMapIndex(reflect.ValueOf(alone), entry)
		return
	}
	entries := d.entries(key, value)
	for _, given := range slices.Sorted(maps.Keys(entries)) {
		name := given
		if into.Type().Elem().Kind() == reflect.Struct && tag.Get("as") != "text" || alone != "" { // pools and teams, whose names Kubernetes wants in lower case
			name = strings.ToLower(strings.TrimSpace(given))
		}
		if into.MapIndex(reflect.ValueOf(name)).IsValid() {
			d.Fail(key+"."+name, "is given twice, in different letter case; keep one")
			continue
		}
		entry := reflect.New(into.Type().Elem()).Elem()
		d.decode(key+"."+name, entries[given], entry, tag)
		into.SetMapIndex(reflect.ValueOf(name), entry)
	}
}

func (d *Decoder) entries(key string, value any) map[string]any {
	if value == nil || value == "" {
		return nil
	}
	entries, ok := parseJSON(value).(map[string]any)
	if !ok {
		d.Fail(key, "%s is not a set of keys; set each with pulumi config set --path %s.KEY VALUE", describe(value), key)
	}
	if len(entries) > maxEntries {
		d.Fail(key, "has %d entries; the limit is %d", len(entries), maxEntries)
		return nil
	}
	return entries
}

func (d *Decoder) list(key string, value any, into reflect.Value, tag reflect.StructTag) {
	verbatim := tag.Get("as") == "verbatim"
	items, isList := parseJSON(value).([]any)
	switch {
	case !isList && verbatim:
		d.Fail(key, "%s is not a list, and is never split; set each item with pulumi config set --path '%s[0]' -- VALUE", describe(value), key)
		return
	case !isList:
		items = []any{value}
	}
	texts := []string{}
	for i, item := range items[:min(len(items), maxEntries+1)] {
		var text string
		d.scalar(fmt.Sprintf("%s[%d]", key, i), item, reflect.ValueOf(&text).Elem(), tag)
		if verbatim {
			texts = append(texts, text)
		} else {
			texts = append(texts, listItemPattern.FindAllString(text, -1)...)
		}
	}
	if len(texts) > maxEntries {
		d.Fail(key, "has more than %d entries, which is the limit", maxEntries)
		return
	}
	into.Set(reflect.ValueOf(texts))
}

// Items end at a space, a comma, a semicolon, a bracket or a quote, but not at the apostrophe in o'brien.
var listItemPattern = regexp.MustCompile(`(?:\b'\b|[^,;\[\]"'\s\pZ])+`)

// parseJSON parses a section or list that arrived as JSON text, and returns any other value as it is.
func parseJSON(value any) any {
	text, isText := value.(string)
	if !isText || !json.Valid([]byte(text)) {
		return value
	}
	var parsed any
	parser := json.NewDecoder(strings.NewReader(text))
	parser.UseNumber()
	if parser.Decode(&parsed) != nil {
		return value
	}
	return parsed
}

func describe(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a set of keys"
	case []any:
		return "a list"
	case nil:
		return "an empty value"
	}
	return strconv.Quote(fmt.Sprint(value))
}
