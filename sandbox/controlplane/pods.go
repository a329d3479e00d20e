package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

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

// AppendLog adds a line to what the API server returns as the pod's log.
func (p *Plane) AppendLog(ctx context.Context, pod *corev1.Pod, line string) error {
	file := filepath.Join(p.dir, string(pod.UID)+".log")
	_, missing := os.Stat(file)
	if err := appendLine(file, line); err != nil || missing == nil {
		return err
	}
	spec := object{"logs": []object{{"logsFile": file, "follow": true}}}
	return p.apply(ctx, "kwok.x-k8s.io/v1alpha1", "Logs", "namespaces/"+pod.Namespace+"/logs", pod.Name, spec)
}

// defaultLog returns KWOK's setting for the log of every other pod.
func (p *Plane) defaultLog() ([]byte, error) {
	file := filepath.Join(p.dir, "default.log")
	if err := appendLine(file, "This pod is simulated by the sandbox: no container ran."); err != nil {
		return nil, err
	}
	return yaml.Marshal(object{
		"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": "ClusterLogs", "metadata": object{"name": "default"},
		"spec": object{"logs": []object{{"logsFile": file}}},
	})
}

// appendLine writes in the container runtimes' log format, which KWOK reads.
func appendLine(path, line string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s stdout F %s\n", time.Now().UTC().Format(time.RFC3339Nano), line)
	return errors.Join(err, file.Close())
}

func (p *Plane) apply(ctx context.Context, apiVersion, kind, resource, name string, spec object) error {
	body, err := yaml.Marshal(object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name}, "spec": spec})
	if err != nil {
		return err
	}
	return p.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath("/apis", apiVersion, resource, name).
		Param("fieldManager", "sandbox").Body(body).Do(ctx).Error()
}
