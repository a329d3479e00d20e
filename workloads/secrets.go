package workloads

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// secrets gives the main namespace the stack's token and registry login, and each team only its own,
// since a team's members can read every Secret in their namespace.
func (b *builder) secrets() (err error) {
	generated := objectMeta(b.main.name, "")
	if b.main.hfToken, err = b.hfToken("hf-token", generated, b.plan.HFToken); err != nil {
		return err
	}
	if b.main.pullSecret, err = b.registryAuth("registry-auth", generated, b.plan.RegistryAuth); err != nil {
		return err
	}
	// A team's Secrets have fixed names, so that its members' own pods can name them and outlast a new value.
	for _, t := range b.tenants[1:] {
		if t.hfToken, err = b.hfToken(t.resource("hf-token"), objectMeta(t.name, "team-hf-token"), t.HFToken); err != nil {
			return err
		}
		if t.pullSecret, err = b.registryAuth(t.resource("registry-auth"), objectMeta(t.name, "team-registry-auth"), t.RegistryAuth); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) hfToken(resource string, meta metav1.ObjectMetaArgs, token settings.Secret) (pulumi.StringInput, error) {
	if token == "" {
		return nil, nil
	}
	return b.secret(resource, meta, "Opaque", map[string]settings.Secret{"HF_TOKEN": token})
}

func (b *builder) registryAuth(resource string, meta metav1.ObjectMetaArgs, dockerConfig settings.Secret) (pulumi.StringInput, error) {
	if dockerConfig == "" {
		return nil, nil
	}
	return b.secret(resource, meta, "kubernetes.io/dockerconfigjson", map[string]settings.Secret{".dockerconfigjson": dockerConfig})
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

// secret returns the Secret's name. If that is generated, a new value gets a new name, which restarts the pods that use it.
func (b *builder) secret(resource string, meta metav1.ObjectMetaArgs, kind string, values map[string]settings.Secret) (pulumi.StringInput, error) {
	data := pulumi.StringMap{}
	for key, value := range values {
		data[key] = pulumi.String(value)
	}
	secret, err := corev1.NewSecret(b.ctx, resource, &corev1.SecretArgs{
		Metadata: meta, Type: pulumi.String(kind), StringData: pulumi.ToSecret(data).(pulumi.StringMapOutput),
	}, b.options)
	if err != nil {
		return nil, err
	}
	if meta.Name == nil {
		return secret.Metadata.Name().Elem(), nil
	}
	// A new value deletes a Secret with a fixed name before it is made again. Pulumi would do the same to whatever
	// takes the name from it, and deleting the operator stops every run.
	b.fixedSecrets = append(b.fixedSecrets, secret)
	return meta.Name.ToStringPtrOutput().Elem(), nil
}
