// Package contract declares the documents, names and labels that the stack, the operator, the gateway and gpuctl share.
// It imports only the standard library, so that the Pulumi program links no Kubernetes client through it.
package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Parse refuses unknown fields: they mean that the stack is newer than the operator's image.
func Parse(document string) (*Platform, error) {
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	var p Platform
	if err := decoder.Decode(&p); err != nil {
		return nil, fmt.Errorf("--platform: %w; it takes the JSON that the same version of the stack writes", err)
	}
	if p.TrainerImage == "" || len(p.Namespaces) == 0 {
		return nil, errors.New("--platform: needs a trainerImage and at least one of namespaces")
	}
	return &p, nil
}
