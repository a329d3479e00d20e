// Package tenants registers the main namespace and each team's, with their quota, storage, Secrets and members.
package tenants

import (
	"slices"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/workloads/internal/objects"
)

// Tenants is the stack's namespaces.
type Tenants struct {
	All  []*objects.Tenant // the main one first
	Main *objects.Tenant
	// FixedSecrets are the Secrets whose names are not generated, so that naming one does not order an object after it.
	FixedSecrets []pulumi.Resource
}

// tenant is a namespace while its objects are being registered.
type tenant struct {
	*objects.Tenant
	volume *corev1.PersistentVolume // nil without a bucket
	origin *corev1.NamespacePatch
}

// New registers every namespace. The buckets are by namespace. The policies become part of each tenant's Ready.
func New(s objects.Scope, buckets pulumi.StringMap, policies []pulumi.Resource) (Tenants, error) {
	if err := capDefaultNamespace(s); err != nil {
		return Tenants{}, err
	}
	var tenants Tenants
	var begun []*tenant
	for i, planned := range s.Plan.Namespaces {
		t := &tenant{Tenant: &objects.Tenant{
			Namespace: planned, IsMain: i == 0, Bucket: buckets[planned.Name], Ready: slices.Clone(policies),
		}}
		if err := volumeAndOrigin(s, t); err != nil {
			return Tenants{}, err
		}
		begun, tenants.All = append(begun, t), append(tenants.All, t.Tenant)
	}
	steps := []func(objects.Scope, *tenant) error{
		namespaceWithStorage, quotaAndDefaults, serviceAccount, isolate, admitMembers,
	}
	// This loop waits for each origin, so all were asked for first.
	for _, t := range begun {
		for _, step := range steps {
			if err := step(s, t); err != nil {
				return Tenants{}, err
			}
		}
	}
	for _, team := range tenants.All[1:] {
		secrets, err := teamSecrets(s, team)
		if err != nil {
			return Tenants{}, err
		}
		tenants.FixedSecrets = append(tenants.FixedSecrets, secrets...)
	}
	tenants.Main = tenants.All[0]
	return tenants, stackSecrets(s, tenants.Main)
}
