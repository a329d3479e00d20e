package serving

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/operator/platform"
)

// Adapter is the run that a public name leads to.
type Adapter struct {
	// ID is the run's UID. vLLM knows the adapter by it, so no other weights ever have its prefix cache.
	ID         string `json:"id"`
	Deployment string `json:"deployment,omitempty"`
	// Base is the model that it was tuned from. It is not the Deployment's while that changes to another model.
	Base      string `json:"base,omitempty"`
	Namespace string `json:"namespace,omitempty"` // the run's
}

// ConfigAdapterID is the ID of an adapter in the stack's config.
func ConfigAdapterID(folder string) string {
	return fmt.Sprintf("config-%.12x", sha256.Sum256([]byte(folder)))
}

// AdaptersKey is where the ConfigMap platform.AdaptersName has the runs' adapters, as JSON.
const AdaptersKey = "adapters.json"

// RunAdapters returns the runs' adapters by name, and their ConfigMap, which has no UID if it does not exist yet.
func RunAdapters(ctx context.Context, from client.Reader, namespace string) (map[string]Adapter, *corev1.ConfigMap, error) {
	adapters, stored := map[string]Adapter{}, &corev1.ConfigMap{}
	err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: platform.AdaptersName}, stored)
	_ = json.Unmarshal([]byte(stored.Data[AdaptersKey]), &adapters) // The operator writes a damaged list anew.
	return adapters, stored, client.IgnoreNotFound(err)
}
