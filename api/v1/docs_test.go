package v1

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManualNamesEveryFieldAndReason(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/modeltuning.md")
	require.NoError(t, err)
	source, err := os.ReadFile("reasons.go")
	require.NoError(t, err)

	var names []string
	for _, match := range regexp.MustCompile(`= "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		names = append(names, match[1])
	}
	require.Contains(t, names, ReasonPreempted)
	for _, part := range []reflect.Type{reflect.TypeFor[Spec](), reflect.TypeFor[Status]()} {
		for field := range part.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	for _, name := range names {
		assert.Truef(t, strings.Contains(string(manual), "`"+name+"`"), "docs/reference/modeltuning.md lacks %s", name)
	}
}
