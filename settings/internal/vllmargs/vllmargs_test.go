package vllmargs

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sandbox/vllm/tests/test_real_flags.py checks that real vLLM exits on just the cases that have a message.
func TestArgumentsAreRefusedWhereVLLMWouldExit(t *testing.T) {
	text, err := os.ReadFile("testdata/cases.json")
	require.NoError(t, err)
	var cases map[string]string
	require.NoError(t, json.Unmarshal(text, &cases))
	for args, says := range cases {
		problems := Check(strings.Fields(args))
		if says == "" {
			assert.Empty(t, problems, args)
		} else if assert.Len(t, problems, 1, args) {
			assert.Contains(t, fmt.Sprint(problems[0].Index, ": ", problems[0].Message), says)
		}
	}
}
