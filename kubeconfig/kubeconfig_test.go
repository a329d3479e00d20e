package kubeconfig

import (
	"encoding/json"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/internal/stacktest"
)

func TestGKEProviderSignsInThroughThePluginAndFollowsTheClustersID(t *testing.T) {
	provider := stacktest.Up(t, func(ctx *pulumi.Context) error {
		_, err := ForGKE(ctx, GKE{
			ID: pulumi.String("the-id"), Name: pulumi.String("no: #name"), Endpoint: pulumi.String("192.0.2.1"),
			CACertificate: pulumi.String("Q0E="), Namespace: "123",
		})
		return err
	}).Get("kubernetes", "kubernetes")
	assert.Equal(t, "[secret]", provider.Input("kubeconfig"))
	assert.Equal(t, "the-id", provider.Input("clusterIdentifier"), "or a new endpoint would replace every object")
	assert.Contains(t, provider.JSON("kubeClientSettings"), "-1", "or many teams would wait on the client's rate limit")

	var kubeconfig map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(provider.Revealed("kubeconfig").(string)), &kubeconfig))
	asJSON, err := json.Marshal(kubeconfig)
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"apiVersion": "v1", "kind": "Config", "current-context": "no: #name",
		"contexts": [{"name": "no: #name", "context": {"cluster": "no: #name", "user": "no: #name", "namespace": "123"}}],
		"clusters": [{"name": "no: #name", "cluster": {"server": "https://192.0.2.1", "certificate-authority-data": "Q0E="}}],
		"users": [{"name": "no: #name", "user": {"exec": {
			"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "gke-gcloud-auth-plugin",
			"args": ["--use_application_default_credentials"], "provideClusterInfo": true,
			"installHint": "Install it with: gcloud components install gke-gcloud-auth-plugin"}}}]
	}`, string(asJSON))
}

func TestExistingClustersKeyIsSecretEvenWhenTheConfigIsNot(t *testing.T) {
	provider := stacktest.Up(t, func(ctx *pulumi.Context) error {
		_, err := ForExisting(ctx, stacktest.Plan(t, stacktest.Existing("")).Existing)
		return err
	}).Get("kubernetes", "kubernetes")
	assert.NotContains(t, provider.InTheClear(), stacktest.KubeconfigKey)
	assert.Contains(t, provider.Revealed("kubeconfig"), stacktest.KubeconfigKey)
}
