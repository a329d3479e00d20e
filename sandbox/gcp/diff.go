package gcp

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"gke-gpu-platform/sandbox/cloud"
)

// generatedName is the input with which the real provider, like this one, notes that it made up the name.
const generatedName = "__defaults"

// changes returns the paths at which the inputs differ from the state. Like the real provider it
// compares with the state, not the old inputs, so what the cloud added is a change unless ignored.
func (k kind) changes(state, inputs cloud.Props, ignored []string) []string {
	paths := differences("", map[string]any(state), map[string]any(inputs))
	return slices.DeleteFunc(paths, func(path string) bool {
		return path == generatedName || covers(ignored, path) || (covers(k.computed, path) || covers(k.kept, path)) && inputs.At(path) == nil
	})
}

func (k kind) replacedBy(path string, state, inputs cloud.Props) bool {
	// A subnet's range can only grow in place.
	if path == "ipCidrRange" {
		before, _ := netip.ParsePrefix(state.Text(path))
		after, _ := netip.ParsePrefix(inputs.Text(path))
		return after.Bits() > before.Bits() || !after.Contains(before.Addr())
	}
	return k.replaces == nil || covers(k.replaces, path) || covers(k.oneWay, path) && state.At(path) == true
}

func differences(path string, before, after any) (paths []string) {
	old, wasObject := before.(map[string]any)
	current, isObject := after.(map[string]any)
	if !wasObject || !isObject {
		if reflect.DeepEqual(before, after) || empty(before) && empty(after) {
			return nil
		}
		return []string{path}
	}
	for _, key := range sets.List(sets.KeySet(old).Union(sets.KeySet(current))) {
		// A key with a dot or a slash, such as a label's, can't be part of a path, so the whole map is reported.
		below := strings.TrimPrefix(path+"."+key, ".")
		if strings.ContainsAny(key, "./") {
			below = path
		}
		paths = append(paths, differences(below, old[key], current[key])...)
	}
	return slices.Compact(paths)
}

// empty is true of the values that Terraform can't tell from an omitted one.
func empty(value any) bool {
	list, isList := value.([]any)
	return value == nil || value == false || value == "" || value == 0.0 || isList && len(list) == 0
}

func covers(prefixes []string, path string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path+".", prefix+".") })
}
