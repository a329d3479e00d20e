package tuning

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gke-gpu-platform/settings/internal/decode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

type crdSchema struct {
	Type       string
	Enum       []string
	Minimum    int
	MaxLength  int `yaml:"maxLength"`
	MaxItems   int `yaml:"maxItems"`
	Default    any
	Items      *crdSchema
	Properties map[string]crdSchema
}

func TestSampleSpecHasTheFieldsOfTheCRD(t *testing.T) {
	manifest, err := os.ReadFile("../../crds/modeltunings.yaml")
	require.NoError(t, err)
	var crd struct {
		Spec struct {
			Versions []struct{ Schema map[string]crdSchema }
		}
	}
	require.NoError(t, yaml.Unmarshal(manifest, &crd))
	schemas := crd.Spec.Versions[0].Schema["openAPIV3Schema"].Properties["spec"].Properties

	assert.Equal(t, maxModelTypeRunes, schemas["modelType"].MaxLength)
	for _, name := range []string{"dataSetName", "baseModel", "image"} {
		assert.Equal(t, maxLocationRunes, schemas[name].MaxLength, name)
	}
	assert.Equal(t, maxCommandItems, schemas["command"].MaxItems)
	assert.Equal(t, maxCommandRunes, schemas["command"].Items.MaxLength)

	// The sample is in the main namespace, whose adapters are open to all.
	delete(schemas, "shareWith")
	var sample SampleConfig
	sample.SetDefaults()
	fields := decode.Fields(reflect.TypeOf(sample))
	require.Equal(t, slices.Sorted(maps.Keys(schemas)), slices.Sorted(maps.Keys(fields)))
	types := map[reflect.Kind]string{reflect.String: "string", reflect.Int: "integer", reflect.Bool: "boolean", reflect.Map: "object", reflect.Slice: "array"}
	for name, field := range fields {
		schema := schemas[name]
		if field.Type.Kind() == reflect.Pointer {
			field.Type = field.Type.Elem()
		}
		assert.Equal(t, schema.Type, types[field.Type.Kind()], name)
		assert.Equal(t, strings.Join(schema.Enum, ","), field.Tag.Get("oneOf"), name)
		if schema.Type == "integer" {
			assert.Regexp(t, fmt.Sprintf("^%d,", schema.Minimum), field.Tag.Get("range"), name)
		}
		if value := reflect.ValueOf(sample).FieldByIndex(field.Index); !value.IsZero() {
			assert.Equal(t, schema.Default, reflect.Indirect(value).Interface(), name)
		}
	}
}
