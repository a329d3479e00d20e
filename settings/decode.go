package settings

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
)

// decoder fills a config from Pulumi's values, in which any scalar may arrive as text
// and a top-level section or list arrives as JSON text.
type decoder struct {
	*report
	googleKeys []string        // the given keys that are tagged only:"google"
	keptSecret map[string]bool // the top-level keys that are, or hold, a given key tagged secret:"kept"
}

func (d *decoder) decode(key string, value any, into reflect.Value, tag reflect.StructTag) {
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(key, value, into.Elem(), tag)
		if d.failed(key) && into.Elem().Kind() == reflect.Int {
			into.SetZero() // unset, rather than 0
		}
	case reflect.Struct:
		d.section(key, value, into)
	case reflect.Map:
		d.mapping(key, value, into, tag)
	case reflect.Slice:
		d.list(key, value, into, tag)
	default:
		d.scalar(key, value, into, tag)
	}
}

// keyedFields lists a section's keys, those of embedded structs included.
func keyedFields(section reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(section) {
		if name := field.Tag.Get("key"); name != "" {
			fields[name] = field
		}
	}
	return fields
}

func (d *decoder) section(key string, value any, into reflect.Value) {
	if section, ok := into.Addr().Interface().(interface{ setDefaults() }); ok {
		section.setDefaults()
	}
	fields := keyedFields(into.Type())
	entries := d.entries(key, value)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		path := cmp.Or(strings.TrimPrefix(key+"."+name, "."), `""`)
		field, known := fields[name]
		advice := ""
		if section, ok := into.Addr().Interface().(interface{ adviceOn(name string) string }); ok {
			advice = section.adviceOn(name)
		}
		parent, _, dotted := strings.Cut(name, ".")
		switch _, parentKnown := fields[parent]; {
		case known:
			d.givenKeys[path] = true
			if field.Tag.Get("only") == "google" {
				d.googleKeys = append(d.googleKeys, path)
			}
			if field.Tag.Get("secret") == "kept" {
				d.keptSecret[topLevel(path)] = true
			}
			d.decode(path, entries[name], into.FieldByIndex(field.Index), field.Tag)
		case advice != "":
			d.fail(path, "is not a key: %s", advice)
		case dotted && parentKnown:
			d.fail(path, "is one key with a dot in its name; remove it, and set it with pulumi config set --path %s VALUE", path)
		default:
			d.fail(path, "is not a known key; %s", suggest(name, slices.Sorted(maps.Keys(fields))))
		}
	}
}

func (d *decoder) mapping(key string, value any, into reflect.Value, tag reflect.StructTag) {
	entries := d.entries(key, value)
	into.Set(reflect.MakeMap(into.Type()))
	for _, given := range slices.Sorted(maps.Keys(entries)) {
		name := given
		if into.Type().Elem().Kind() == reflect.Struct { // pools and teams, whose names Kubernetes wants in lower case
			name = strings.ToLower(strings.TrimSpace(given))
		}
		if into.MapIndex(reflect.ValueOf(name)).IsValid() {
			d.fail(key+"."+name, "is given twice, in different letter case; keep one")
			continue
		}
		entry := reflect.New(into.Type().Elem()).Elem()
		d.decode(key+"."+name, entries[given], entry, tag)
		into.SetMapIndex(reflect.ValueOf(name), entry)
	}
}

func (d *decoder) entries(key string, value any) map[string]any {
	if value == nil || value == "" {
		return nil
	}
	entries, ok := parseJSON(value).(map[string]any)
	if !ok {
		d.fail(key, "%s is not a set of keys; set each with pulumi config set --path %s.KEY VALUE", describe(value), key)
	}
	if len(entries) > maxEntries {
		d.fail(key, "has %d entries; the limit is %d", len(entries), maxEntries)
		return nil
	}
	return entries
}

func (d *decoder) list(key string, value any, into reflect.Value, tag reflect.StructTag) {
	verbatim := tag.Get("as") == "verbatim"
	items, isList := parseJSON(value).([]any)
	switch {
	case !isList && verbatim:
		d.fail(key, "%s is not a list, and is never split; set each item with pulumi config set --path '%s[0]' -- VALUE", describe(value), key)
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
		d.fail(key, "has more than %d entries, which is the limit", maxEntries)
		return
	}
	into.Set(reflect.ValueOf(texts))
}

// Items end at a space, a comma, a semicolon, a bracket or a quote, but not at the apostrophe in o'brien.
var listItemPattern = regexp.MustCompile(`(?:\b'\b|[^,;\[\]"'\s\pZ])+`)

// parseJSON opens a section or list that arrived as text, and leaves all else as it is.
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
