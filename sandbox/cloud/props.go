package cloud

import (
	"strconv"
	"strings"
)

// Props are a resource's properties, as JSON decodes them.
type Props map[string]any

// At returns the value at a path such as "nodeConfig.taints.0.key", or nil.
func (p Props) At(path string) any {
	var value any = map[string]any(p)
	for key := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) {
			value = list[i]
			continue
		}
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// Text returns the string at a path, or "".
func (p Props) Text(path string) string { text, _ := p.At(path).(string); return text }

// Int returns the number at a path, or 0.
func (p Props) Int(path string) int { number, _ := p.At(path).(float64); return int(number) }

// List returns the list at a path, or nil.
func (p Props) List(path string) []any { list, _ := p.At(path).([]any); return list }

// Object returns the object at a path, or nil.
func (p Props) Object(path string) Props { object, _ := p.At(path).(map[string]any); return object }
