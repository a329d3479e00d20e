package objects

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// Tenant is the main namespace or a team's, with the objects that its pods refer to.
type Tenant struct {
	settings.Namespace
	IsMain bool
	// Ref is the namespace's name. An object that uses Ref is made after the namespace, and deleted before it.
	Ref    pulumi.StringPtrOutput
	Bucket pulumi.StringInput // nil on an existing cluster
	Claim  pulumi.StringOutput
	Ready  []pulumi.Resource // what must be in place before its first pod

	HFTokenSecret, PullSecret pulumi.StringInput // the names of its Secrets, or nil
}

// Resource names one of the tenant's objects in the state.
func (t *Tenant) Resource(name string) string { return t.Key + "/" + name }

// PodSecurity is the labels that hold a namespace to a Pod Security level.
func PodSecurity(level string) pulumi.StringMap {
	return pulumi.StringMap{
		"pod-security.kubernetes.io/enforce": pulumi.String(level),
		"pod-security.kubernetes.io/warn":    pulumi.String(level),
		"pod-security.kubernetes.io/audit":   pulumi.String("restricted"),
	}
}
