package objects

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// SecretStatusIf encrypts an object's status in the state. The provider does not know that a status can quote a secret
// spec.
func SecretStatusIf(secret bool) pulumi.ResourceOption {
	if !secret {
		return pulumi.Composite()
	}
	return pulumi.AdditionalSecretOutputs([]string{"status"})
}

// Secret returns the Secret's generated name. A new value gets a new name, which restarts the pods that use the Secret.
// With no contents, it makes no Secret and returns nil.
func (s Scope) Secret(
	resource string, namespace pulumi.StringPtrInput, contents SecretContents,
) (pulumi.StringInput, error) {
	secret, err := s.NamedSecret(resource, Meta(namespace, ""), contents)
	if secret == nil {
		return nil, err
	}
	return secret.Metadata.Name().Elem(), nil
}

// NamedSecret makes a Secret with the given metadata. With no contents, it makes none and returns nil.
func (s Scope) NamedSecret(
	resource string, meta metav1.ObjectMetaArgs, contents SecretContents,
) (*corev1.Secret, error) {
	if len(contents.values) == 0 {
		return nil, nil
	}
	data := pulumi.StringMap{}
	for key, value := range contents.values {
		data[key] = pulumi.String(value)
	}
	return corev1.NewSecret(s.Ctx, resource, &corev1.SecretArgs{
		Metadata: meta, Type: pulumi.String(contents.kind), StringData: pulumi.ToSecret(data).(pulumi.StringMapOutput),
	}, s.Options)
}

// SecretContents is a Secret's type and values.
type SecretContents struct {
	kind   string
	values map[string]settings.Secret
}

// HFToken is the contents of a Secret with a token for Hugging Face, if there is a token.
func HFToken(token settings.Secret) SecretContents { return oneValue("Opaque", "HF_TOKEN", token) }

// RegistryAuth is the contents of an image pull Secret, if there is a login.
func RegistryAuth(dockerConfig settings.Secret) SecretContents {
	return oneValue("kubernetes.io/dockerconfigjson", ".dockerconfigjson", dockerConfig)
}

func oneValue(kind, key string, value settings.Secret) SecretContents {
	if value == "" {
		return SecretContents{}
	}
	return SecretContents{kind, map[string]settings.Secret{key: value}}
}
