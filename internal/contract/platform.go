// Package contract declares the documents, names and labels that the stack, the operator, the gateway and gpuctl share.
// It imports only the standard library, so that the Pulumi program links no Kubernetes client through it.
package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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
	if p.TrainerImage == "" || p.MainNamespace == "" || len(p.Namespaces) == 0 {
		return nil, errors.New("--platform: needs a trainerImage, a mainNamespace and at least one of namespaces")
	}
	return &p, nil
}

// IsTeam reports whether a namespace is a team's.
func (p *Platform) IsTeam(namespace string) bool { return namespace != p.MainNamespace }

// IsRetired reports whether a namespace is that of a team whose work is to stop.
func (p *Platform) IsRetired(namespace string) bool { return slices.Contains(p.Retired, namespace) }

// Replicas gives the GPUs of each pod that the stack's Deployments keep room for in a pool, the largest first.
// The caller may change the slice.
func (p *Platform) Replicas(pool string) []int {
	return slices.SortedFunc(slices.Values(p.ReplicaGPUs[pool]), func(a, b int) int { return b - a })
}
