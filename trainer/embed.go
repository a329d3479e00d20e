// Package trainer carries the built-in Python trainer inside the operator's binary.
package trainer

import "embed"

// Source is the Python package: flat files, since a ConfigMap has no folders.
//
//go:embed *.py parameters.json
var Source embed.FS

// Parameters is the one source of the parameters' names, ranges and defaults.
//
//go:embed parameters.json
var Parameters []byte
