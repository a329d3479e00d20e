package controlplane

import (
	"context"
	"fmt"
	"path/filepath"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// Annotations that change what KWOK does with a pod.
const (
	// Manual, when "true", leaves a pod's status to the test until the pod is deleted.
	// KWOK ignores a node, and all its pods, that has this as a label or has no labels at all.
	Manual = "sandbox.myorg.example.com/manual"
	// RunFor is how long a pod that ends runs before it succeeds. The default is "2s".
	RunFor = "sandbox.myorg.example.com/run-for"
	// StopAfter is how long a deleted pod takes to stop. The default is "0s".
	StopAfter = "sandbox.myorg.example.com/stop-after"
)

type object = map[string]any

// AnnotateNewPods gives an annotation to every pod made in the namespace from now on, whoever makes it.
func (p *Plane) AnnotateNewPods(ctx context.Context, namespace, key, value string) error {
	const api = "admissionregistration.k8s.io/v1beta1"
	name := namespace + "." + filepath.Base(key)
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
	err := p.apply(ctx, api, "MutatingAdmissionPolicy", "mutatingadmissionpolicies", name, object{
		"reinvocationPolicy": "Never",
		"matchConstraints": object{
			"resourceRules":     []any{rule},
			"namespaceSelector": object{"matchLabels": object{corev1.LabelMetadataName: namespace}},
		},
		"mutations": []object{{"patchType": "ApplyConfiguration", "applyConfiguration": object{
			"expression": fmt.Sprintf("Object{metadata: Object.metadata{annotations: {%q: %q}}}", key, value),
		}}},
	})
	if err != nil {
		return err
	}
	err = p.apply(ctx, api, "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", name, object{"policyName": name})
	if err != nil {
		return err
	}
	// The API server takes up a new policy within a second or so.
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}
	return retry(ctx, func(ctx context.Context) error {
		pod, err := p.Client.CoreV1().Pods(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && pod.Annotations[key] != value {
			return fmt.Errorf("new pods in %s do not get the annotation %s", namespace, key)
		}
		return err
	})
}

func (p *Plane) apply(ctx context.Context, apiVersion, kind, resource, name string, spec object) error {
	body, err := yaml.Marshal(object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name}, "spec": spec})
	if err != nil {
		return err
	}
	return p.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath("/apis", apiVersion, resource, name).
		Param("fieldManager", "sandbox").Body(body).Do(ctx).Error()
}
