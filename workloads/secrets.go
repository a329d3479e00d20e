package workloads

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// secrets makes the token and registry Secrets in the main namespace only, since a team's members can read every Secret in theirs.
func (b *builder) secrets() (err error) {
	if token := b.plan.HFToken; token != "" {
		if b.hfToken, err = b.secret("hf-token", b.main.name, "Opaque", map[string]settings.Secret{"HF_TOKEN": token}); err != nil {
			return err
		}
	}
	b.pullSecret, err = b.registryAuth("registry-auth", b.main.name)
	return err
}

func (b *builder) registryAuth(resource string, namespace pulumi.StringPtrInput) (pulumi.StringInput, error) {
	if b.plan.RegistryAuth == "" {
		return nil, nil
	}
	return b.secret(resource, namespace, "kubernetes.io/dockerconfigjson", map[string]settings.Secret{".dockerconfigjson": b.plan.RegistryAuth})
}

func secretsIf(secret bool, texts []string) pulumi.StringArray {
	var inputs pulumi.StringArray
	for _, text := range texts {
		inputs = append(inputs, layer.SecretIf(secret, pulumi.String(text)))
	}
	return inputs
}

// secretStatusIf encrypts an object's status in the state. The provider does not know that a status can quote a secret spec.
func secretStatusIf(secret bool) pulumi.ResourceOption {
	if !secret {
		return pulumi.Composite()
	}
	return pulumi.AdditionalSecretOutputs([]string{"status"})
}

// secret returns the Secret's generated name. A new value gets a new name, which restarts the pods that use it.
func (b *builder) secret(resource string, namespace pulumi.StringPtrInput, kind string, values map[string]settings.Secret) (pulumi.StringInput, error) {
	data := pulumi.StringMap{}
	for key, value := range values {
		data[key] = pulumi.String(value)
	}
	secret, err := corev1.NewSecret(b.ctx, resource, &corev1.SecretArgs{
		Metadata: objectMeta(namespace, ""), Type: pulumi.String(kind), StringData: pulumi.ToSecret(data).(pulumi.StringMapOutput),
	}, b.options)
	if err != nil {
		return nil, err
	}
	return secret.Metadata.Name().Elem(), nil
}
