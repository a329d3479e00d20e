package decode

import (
	"fmt"
	"reflect"
)

// Encode turns a struct into the values that a stack file would give for it, so that a config written
// in Go passes through the same checks. A field with its zero value is left out, like a key that is not set.
func Encode(section any) map[string]any { return encode(reflect.ValueOf(section)).(map[string]any) }

func encode(value reflect.Value) any {
	entries, items := map[string]any{}, []any{}
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Struct:
		for name, field := range Fields(value.Type()) {
			if entry := value.FieldByIndex(field.Index); !entry.IsZero() {
				entries[name] = encode(entry)
			}
		}
		return entries
	case reflect.Map:
		for name, entry := range value.Seq2() {
			entries[name.String()] = encode(entry)
		}
		return entries
	case reflect.Slice:
		for _, item := range value.Seq2() {
			items = append(items, encode(item))
		}
		return items
	}
	return fmt.Sprint(value)
}
