package decode

import (
	"fmt"
	"reflect"
)

// Encode turns a struct into the values that a stack file would give for it, so that a config written
// in Go passes through the same checks. A field with its zero value is left out, like a key that is not set.
func Encode(section any) map[string]any {
	return encode(reflect.ValueOf(section), func(scalar reflect.Value) any { return fmt.Sprint(scalar) }).(map[string]any)
}

// Plain is like Encode for any value, but leaves numbers and booleans as they are, which a manifest needs.
func Plain(value any) any { return encode(reflect.ValueOf(value), reflect.Value.Interface) }

func encode(value reflect.Value, scalar func(reflect.Value) any) any {
	entries, items := map[string]any{}, []any{}
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Struct:
		for name, field := range Fields(value.Type()) {
			if entry := value.FieldByIndex(field.Index); !entry.IsZero() {
				entries[name] = encode(entry, scalar)
			}
		}
		return entries
	case reflect.Map:
		for name, entry := range value.Seq2() {
			entries[name.String()] = encode(entry, scalar)
		}
		return entries
	case reflect.Slice:
		for _, item := range value.Seq2() {
			items = append(items, encode(item, scalar))
		}
		return items
	}
	return scalar(value)
}
