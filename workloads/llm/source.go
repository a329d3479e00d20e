// Package llm holds the launcher, a Python program that starts vLLM in a model's pod and loads its adapters.
package llm

import "embed"

// Source is the launcher's files.
//
//go:embed *.py
var Source embed.FS
