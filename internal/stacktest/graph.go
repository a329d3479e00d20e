package stacktest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"
)

// Resource is one registration: its options, and its inputs.
type Resource struct {
	*pulumirpc.RegisterResourceRequest
	Inputs resource.PropertyMap
	t      testing.TB
}

// Kind is the last part of the type token, such as "NodePool".
func (r *Resource) Kind() string { return r.Type[strings.LastIndex(r.Type, ":")+1:] }

// URN is the resource's identity in a stack's state, less the stack and project.
func (r *Resource) URN() string {
	if parent := resource.URN(r.Parent); parent != "" && parent.Type() != resource.RootStackType {
		return string(parent.QualifiedType()) + "$" + r.Type + "::" + r.Name
	}
	return r.Type + "::" + r.Name
}

// All lists the resources of one kind.
func (g *Graph) All(kind string) []*Resource {
	return slices.DeleteFunc(slices.Clone(g.Resources), func(r *Resource) bool { return r.Kind() != kind })
}

// Get finds a resource that must exist.
func (g *Graph) Get(kind, name string) *Resource {
	g.t.Helper()
	i := slices.IndexFunc(g.Resources, func(r *Resource) bool { return r.Kind() == kind && r.Name == name })
	require.GreaterOrEqual(g.t, i, 0, "no %s named %s", kind, name)
	return g.Resources[i]
}

// URNs lists every resource, sorted.
func (g *Graph) URNs() []string {
	var urns []string
	for _, r := range g.Resources {
		urns = append(urns, r.URN())
	}
	slices.Sort(urns)
	return urns
}

// Needs lists all that a resource depends on, directly, through others or through its provider.
// The engine creates those first and deletes them last.
func (g *Graph) Needs(r *Resource) []*Resource {
	byURN := map[string]*Resource{}
	for _, other := range g.Resources {
		byURN[other.URN()] = other
	}
	found := []*Resource{r}
	for i := 0; i < len(found); i++ {
		for _, reference := range append(slices.Clone(found[i].Dependencies), found[i].Provider) {
			if parts := strings.Split(reference, "::"); len(parts) >= 4 {
				if other := byURN[parts[2]+"::"+parts[3]]; other != nil && !slices.Contains(found, other) {
					found = append(found, other)
				}
			}
		}
	}
	return found[1:]
}

// DependsOn reports whether the engine orders r after other.
func (g *Graph) DependsOn(r, other *Resource) bool { return slices.Contains(g.Needs(r), other) }

// Input is the value at a path such as spec.containers[0].image: nil when absent, "[secret]" for a secret.
func (r *Resource) Input(path string) any {
	r.t.Helper()
	parsed, err := resource.ParsePropertyPath(path)
	require.NoError(r.t, err)
	value, _ := parsed.Get(resource.NewProperty(r.Inputs))
	return plain(value, false)
}

// JSON is Input as JSON, for assert.JSONEq.
func (r *Resource) JSON(path string) string { return toJSON(r.Input(path)) }

// InTheClear is all inputs as they would stand in the state.
func (r *Resource) InTheClear() string { return toJSON(plain(resource.NewProperty(r.Inputs), false)) }

// Revealed is a top-level input with its secrets shown.
func (r *Resource) Revealed(key resource.PropertyKey) any { return plain(r.Inputs[key], true) }

func plain(value resource.PropertyValue, reveal bool) any {
	return value.MapRepl(nil, func(inner resource.PropertyValue) (any, bool) {
		switch {
		case inner.IsSecret() && reveal:
			return plain(inner.SecretValue().Element, true), true
		case inner.IsSecret():
			return "[secret]", true
		case inner.IsComputed():
			return "[unknown]", true
		}
		return nil, false
	})
}

func toJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
