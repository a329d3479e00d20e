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
const GPU corev1.ResourceName = "nvidia.com/gpu"

// Names that the stack and the operator agree on.
const (
	QuotaName = "gpu-quota"
	ClaimName = "models"
	// ReservedLabel marks the pods whose GPUs are already counted in ReservedGPUs.
	ReservedLabel = "myorg.example.com/reserved"
)

// Platform is all that the operator knows about the stack.
type Platform struct {
	Paused         bool                 `json:"paused"`
	TrainerImage   string               `json:"trainerImage"`
	PodAnnotations map[string]string    `json:"podAnnotations"`
	Sidecar        Amount               `json:"sidecar"`
	Pools          map[string]Pool      `json:"pools"`
	Namespaces     map[string]Namespace `json:"namespaces"`

	Details `json:"-"`
}

// Amount is CPU and memory.
type Amount struct {
	MilliCPU  int `json:"milliCPU"`
	MemoryMiB int `json:"memoryMiB"`
}

// Pool is a group of like GPU nodes. A unit is one nvidia.com/gpu: a GPU, or a slice of one.
// On an existing cluster the sizes are unknown, and 0.
type Pool struct {
	GPUType        string              `json:"gpuType"`
	NodeSelector   map[string]string   `json:"nodeSelector"`
	Tolerations    []corev1.Toleration `json:"tolerations"`
	RuntimeClass   string              `json:"runtimeClass"`
	Env            map[string]string   `json:"env"`
	UnitsPerNode   int                 `json:"unitsPerNode"`
	MaxUnitsPerPod int                 `json:"maxUnitsPerPod"`
	UnitMemoryGiB  float64             `json:"unitMemoryGiB"`
	MaxNodes       int                 `json:"maxNodes"`
	ReservedGPUs   int                 `json:"reservedGpus"`
	// What one node has left for pods.
	Amount
}

// Namespace is one that the stack made, and in which the operator may act.
type Namespace struct {
	ServiceAccount  string `json:"serviceAccount"`
	HFTokenSecret   string `json:"hfTokenSecret"`
	ImagePullSecret string `json:"imagePullSecret"`
	// What the stack's Deployments need, whether or not their pods exist just now.
	ReservedGPUs int `json:"reservedGpus"`
}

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
