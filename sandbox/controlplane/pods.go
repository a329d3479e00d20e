package controlplane

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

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
	// ManualPreparation does the same for a pod that prepares a run's data. Such a pod ignores Manual and RunFor, and
	// otherwise succeeds as soon as it has a node.
	ManualPreparation = "sandbox.myorg.example.com/manual-preparation"
	// RunFor is how long a simulated pod that is meant to end, such as a Job's, runs before it succeeds. Default: "2s".
	RunFor = "sandbox.myorg.example.com/run-for"
	// StopAfter is how long a deleted pod takes to stop. The default is "0s".
	StopAfter = "sandbox.myorg.example.com/stop-after"
)

type object = map[string]any

// AnnotateNewPods gives an annotation to every pod made in the namespace from now on, whoever makes it.
func (p *Plane) AnnotateNewPods(ctx context.Context, namespace, key, value string) error {
	policy := object{
		"reinvocationPolicy": "Never",
		"matchConstraints": object{
			"resourceRules": []object{{
				"operations": []string{"CREATE"}, "apiGroups": []string{""}, "apiVersions": []string{"v1"}, "resources": []string{"pods"},
			}},
			"namespaceSelector": object{"matchLabels": object{corev1.LabelMetadataName: namespace}},
		},
		"mutations": []object{{"patchType": "ApplyConfiguration", "applyConfiguration": object{
			"expression": fmt.Sprintf("Object{metadata: Object.metadata{annotations: {%q: %q}}}", key, value),
		}}},
	}
	// A preparing pod ignores these two, and the benchmarks should not count the API server's work to add them.
	if key == Manual || key == RunFor {
		policy["matchConstraints"].(object)["objectSelector"] = object{
			"matchExpressions": []object{{"key": "myorg.example.com/preparation", "operator": "DoesNotExist"}},
		}
	}
	annotated := func(pod *corev1.Pod) bool { return pod.Annotations[key] == value }
	return p.MutateNewPods(ctx, namespace+"."+filepath.Base(key), policy, metav1.ObjectMeta{Namespace: namespace}, annotated)
}

// MutateNewPods installs a MutatingAdmissionPolicy with this spec. The API server takes a second or so to apply a
// new policy, so it returns only when mutated is true of a new pod that has the probe's metadata.
func (p *Plane) MutateNewPods(ctx context.Context, name string, spec any, probe metav1.ObjectMeta, mutated func(*corev1.Pod) bool) error {
	if err := errors.Join(
		p.applyAdmission(ctx, "MutatingAdmissionPolicy", "mutatingadmissionpolicies", name, spec),
		p.applyAdmission(ctx, "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", name, object{"policyName": name}),
	); err != nil {
		return err
	}
	return retry(ctx, func(ctx context.Context) error {
		pod, err := p.DryRunPod(ctx, probe)
		if err == nil && !mutated(pod) {
			return fmt.Errorf("policy %s does not change new pods in %s", name, probe.Namespace)
		}
		return err
	})
}

// DryRunPod returns a pod with this metadata as the API server would store it, and creates nothing.
func (p *Plane) DryRunPod(ctx context.Context, meta metav1.ObjectMeta, initContainers ...corev1.Container) (*corev1.Pod, error) {
	meta.Name = "probe"
	return p.Client.CoreV1().Pods(meta.Namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: meta,
		Spec:       corev1.PodSpec{InitContainers: initContainers, Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (p *Plane) applyAdmission(ctx context.Context, kind, resource, name string, spec any) error {
	const apiVersion = "admissionregistration.k8s.io/v1beta1"
	body, err := yaml.Marshal(object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name}, "spec": spec})
	if err != nil {
		return err
	}
	return p.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath("/apis", apiVersion, resource, name).
		Param("fieldManager", "sandbox").Body(body).Do(ctx).Error()
}
