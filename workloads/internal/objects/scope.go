// Package objects has what the packages under workloads share: the Scope in which they register their objects, and
// helpers for pods, Deployments, Services, Secrets, roles and network policies.
package objects

import (
	"encoding/json"
	"maps"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// Scope is what every object of the layer is registered with. Nothing changes a Scope.
type Scope struct {
	Ctx     *pulumi.Context
	Plan    *settings.Plan
	Options pulumi.ResourceOption // the parent and the provider
}

// Meta names an object in a namespace. An empty name lets Pulumi choose one.
func Meta(namespace pulumi.StringPtrInput, name string) metav1.ObjectMetaArgs {
	meta := metav1.ObjectMetaArgs{Namespace: namespace}
	if name != "" {
		meta.Name = pulumi.String(name)
	}
	return meta
}

// WithUsersLabels adds the config's labels to an object's own.
func (s Scope) WithUsersLabels(own pulumi.StringMap) pulumi.StringMap {
	maps.Copy(own, pulumi.ToStringMap(s.Plan.Labels))
	return own
}

// ConfigMap makes a ConfigMap.
func (s Scope) ConfigMap(
	resource string, meta metav1.ObjectMetaArgs, data pulumi.StringMap,
) (*corev1.ConfigMap, error) {
	return corev1.NewConfigMap(s.Ctx, resource, &corev1.ConfigMapArgs{Metadata: meta, Data: data}, s.Options)
}

// WaitFor is the annotation that makes pulumi up wait until an object meets the condition.
func WaitFor(condition string) pulumi.StringMap {
	return pulumi.StringMap{"pulumi.com/waitFor": pulumi.String(condition)}
}

// SkipReadyWait keeps pulumi up from waiting for pods, which would exceed its ten-minute timeout when a GPU is out of
// stock. Unlike skipAwait, it still waits for a deletion.
func SkipReadyWait() pulumi.StringMap { return WaitFor("jsonpath={.metadata.uid}") }

// OverridingHandEdits lets an update change a field that kubectl has set since, as kubectl scale does. It would
// otherwise fail on a conflict.
func OverridingHandEdits(annotations pulumi.StringMap) pulumi.StringMap {
	annotations["pulumi.com/patchForce"] = pulumi.String("true")
	return annotations
}

// SkipAwait is the annotation that makes pulumi up wait for nothing.
func SkipAwait() pulumi.StringMap {
	return pulumi.StringMap{"pulumi.com/skipAwait": pulumi.String("true")}
}

// ToJSON is for values made of strings and finite numbers, which always encode.
func ToJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
