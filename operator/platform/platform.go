// Package platform reads the document in which the stack describes its pools and namespaces.
package platform

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// GPU is the resource that nodes advertise.
const GPU corev1.ResourceName = GPUResource

// Toleration is Kubernetes' own type. The stack's copy of the contract has a plain struct in its place.
type Toleration = corev1.Toleration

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
