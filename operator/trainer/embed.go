// Package trainer carries the built-in Python trainer inside the operator's binary.
package trainer

import "embed"

// Source is the Python package: flat files, since a ConfigMap has no folders.
//
//go:embed *.py
var Source embed.FS
