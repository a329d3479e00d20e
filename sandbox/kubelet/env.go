package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// environment is a container's own variables.
type environment map[string]string

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) by that variable, if it is set, and $$ by $.
func (e environment) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, set := e[match[2:len(match)-1]]; set {
			return value
		}
		return match
	})
}

func (e environment) expandAll(texts []string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, e.expand(text))
	}
	return expanded
}

func (e environment) list() (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		variables = append(variables, name+"="+e[name])
	}
	return variables
}

func (c *container) environment(ctx context.Context) (environment, error) {
	gpus := c.spec.Resources.Limits["nvidia.com/gpu"]
	// No GPU is there, but the stand-in for vLLM refuses arguments that need more than the pod has.
	env := environment{"SANDBOX_GPUS": gpus.String()}
	for _, source := range c.spec.EnvFrom {
		var values map[string][]byte
		var err error
		if from := source.ConfigMapRef; from != nil {
			values, err = c.configMap(ctx, from.Name, from.Optional)
		} else {
			values, err = c.secret(ctx, source.SecretRef.Name, source.SecretRef.Optional)
		}
		if err != nil {
			return nil, err
		}
		for name, value := range values {
			env[source.Prefix+name] = string(value)
		}
	}
	for _, variable := range c.spec.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = env.expand(variable.Value)
		} else if err := c.setFrom(ctx, env, variable.Name, variable.ValueFrom); err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
	}
	return env, nil
}

func (c *container) setFrom(ctx context.Context, env environment, name string, source *corev1.EnvVarSource) (err error) {
	var values map[string][]byte
	var key string
	var optional *bool
	switch {
	case source.FieldRef != nil:
		env[name], err = c.field(source.FieldRef)
		return err
	case source.ConfigMapKeyRef != nil:
		key, optional = source.ConfigMapKeyRef.Key, source.ConfigMapKeyRef.Optional
		values, err = c.configMap(ctx, source.ConfigMapKeyRef.Name, optional)
	case source.SecretKeyRef != nil:
		key, optional = source.SecretKeyRef.Key, source.SecretKeyRef.Optional
		values, err = c.secret(ctx, source.SecretKeyRef.Name, optional)
	default:
		return errors.New("the sandbox reads only fieldRef, configMapKeyRef and secretKeyRef")
	}
	if value, found := values[key]; found {
		env[name] = string(value)
	} else if err == nil && !firstSet(optional) {
		return fmt.Errorf("couldn't find key %s", key)
	}
	return err
}

// field returns one of the pod's own fields, as the downward API gives it.
func (w *podWorker) field(selector *corev1.ObjectFieldSelector) (string, error) {
	if selector == nil {
		return "", errors.New("the sandbox does not read resourceFieldRef")
	}
	pod := w.pod
	path, key, _ := strings.Cut(strings.TrimSuffix(selector.FieldPath, "']"), "['")
	fields := map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName, "status.podIP": w.status.snapshot().PodIP,
	}
	if key != "" {
		fields["metadata.labels"], fields["metadata.annotations"] = pod.Labels[key], pod.Annotations[key]
	}
	value, known := fields[path]
	if !known {
		return "", fmt.Errorf("the sandbox does not read the field %s", selector.FieldPath)
	}
	return value, nil
}
