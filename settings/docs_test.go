package settings

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"gke-gpu-platform/settings/internal/decode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// keysWithDefaults lists every key as the manual writes it. Pools' keys are the top-level ones again, models' are llm's, and the sample's are the CRD's.
func keysWithDefaults(prefix string, section reflect.Value, into map[string]string) {
	if defaulted, ok := section.Addr().Interface().(interface{ SetDefaults() }); ok {
		defaulted.SetDefaults()
	}
	for name, field := range decode.Fields(section.Type()) {
		value := section.FieldByIndex(field.Index)
		switch kind := field.Type.Kind(); {
		case name == "pools" || name == "models":
			into[name+".NAME"] = ""
		case name == "sampleSpec":
			into["tuning.sampleSpec.*"] = ""
		case kind == reflect.Struct:
			keysWithDefaults(prefix+name+".", value, into)
		case kind == reflect.Pointer && field.Type.Elem().Kind() == reflect.Struct:
			keysWithDefaults(prefix+name+".", reflect.New(field.Type.Elem()).Elem(), into)
		case kind == reflect.Map && field.Type.Elem().Kind() == reflect.Struct:
			keysWithDefaults(prefix+name+".NAME.", reflect.New(field.Type.Elem()).Elem(), into)
		case value.IsZero() || reflect.Indirect(value).IsZero():
			into[prefix+name] = ""
		case kind == reflect.Slice:
			into[prefix+name] = strings.ReplaceAll(fmt.Sprint(value), " ", ", ")
		default:
			into[prefix+name] = fmt.Sprint(reflect.Indirect(value))
		}
	}
}

func TestManualListsEveryKeyWithItsDefault(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/config.md")
	require.NoError(t, err)
	keysPart, _, _ := strings.Cut(string(page), "\n## Outputs")
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w[^`:]*)` \\| ([^|]*)\\|").FindAllStringSubmatch(keysPart, -1) {
		documented[row[1]] = row[2]
	}

	keys := map[string]string{}
	keysWithDefaults("", reflect.ValueOf(&Config{}).Elem(), keys)
	for key, defaultValue := range keys {
		if assert.Contains(t, documented, key) && defaultValue != "" {
			assert.Contains(t, strings.ToLower(documented[key]), "`"+strings.ToLower(defaultValue)+"`", key)
		}
	}
	for key := range documented {
		assert.Contains(t, keys, key, "the manual has a key that the code lacks")
	}
}
