package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
)

// Adapter is a run that is served.
type Adapter struct {
	ID         string `json:"id"` // the run's UID
	Namespace  string `json:"namespace"`
	Run        string `json:"run,omitempty"`
	Deployment string `json:"deployment"`
	// Base is the model that it was tuned from. It is not the Deployment's while that changes to another model.
	Base string `json:"base,omitempty"`
	// Name is the run's serveAs, if the run holds that name in its namespace.
	Name      string   `json:"name,omitempty"`
	ShareWith []string `json:"shareWith,omitempty"`
}

// LastingID is the name under which a served run answers, whichever run holds its serveAs.
func LastingID(namespace, run string) string { return "ft:" + namespace + ":" + run }

// ConfigAdapterID is the ID of an adapter in the stack's config.
func ConfigAdapterID(folder string) string {
	return fmt.Sprintf("config-%.12x", sha256.Sum256([]byte(folder)))
}

// AdaptersKey is where the ConfigMap contract.AdaptersName has the served runs, as a JSON list.
const AdaptersKey = "runs.json"

// RunAdapters returns the served runs, and their ConfigMap, which has no UID if it does not exist yet.
func RunAdapters(ctx context.Context, from client.Reader, namespace string) ([]Adapter, *corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{}
	err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: contract.AdaptersName}, stored)
	return AdaptersIn(stored), stored, client.IgnoreNotFound(err)
}

// AdaptersIn reads the ConfigMap contract.AdaptersName.
func AdaptersIn(stored *corev1.ConfigMap) (adapters []Adapter) {
	text, isCurrent := stored.Data[AdaptersKey]
	if !isCurrent {
		return AdaptersOfVersion2(stored)
	}
	_ = json.Unmarshal([]byte(text), &adapters) // The operator writes a damaged list anew.
	return adapters
}

// AdaptersOfVersion2 reads the map from a name to its run that version 2 stored. It says who held each name at the
// upgrade, and is left in the ConfigMap for that version's gateway, which serves on while it is being replaced.
func AdaptersOfVersion2(stored *corev1.ConfigMap) (adapters []Adapter) {
	var byName map[string]Adapter
	_ = json.Unmarshal([]byte(stored.Data["adapters.json"]), &byName) // A newer stack has no such key.
	for name, adapter := range byName {
		adapter.Name = name
		adapters = append(adapters, adapter)
	}
	return adapters
}
