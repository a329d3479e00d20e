// Package preflight is a copy of the operator's checks of a run, so that a preview can make them too.
package preflight

import _ "embed"

//go:embed parameters.json
var document []byte
