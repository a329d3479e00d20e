package crds

import (
	"testing"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func TestGeneratedCRDIsRegisteredWholeAndAwaited(t *testing.T) {
	crd := stacktest.Up(t, func(ctx *pulumi.Context) error {
		provider, err := kubernetes.NewProvider(ctx, "kubernetes", nil)
		if err == nil {
			_, err = New(ctx, provider, "gpu")
		}
		return err
	}).Get("CustomResourceDefinition", Plural)

	for path, want := range map[string]any{
		"metadata.name": "modeltunings.myorg.example.com",
		`metadata.annotations["pulumi.com/waitFor"]`: "condition=Established",
		"spec.group":                           Group,
		"spec.names.kind":                      Kind,
		"spec.names.plural":                    Plural,
		"spec.names.shortNames":                []any{"mt"},
		"spec.scope":                           "Namespaced",
		"spec.versions[0].name":                "v1",
		"spec.versions[0].subresources.status": map[string]any{},
	} {
		assert.Equal(t, want, crd.Input(path), path)
	}
	const spec = "spec.versions[0].schema.openAPIV3Schema.properties.spec"
	assert.Contains(t, crd.JSON(spec), "x-kubernetes-validations")
	assert.NotEmpty(t, crd.Input("spec.versions[0].additionalPrinterColumns"))
	assert.Equal(t, settings.DefaultModel, crd.Input(spec+".properties.baseModel.default"), "a default run's adapter must fit the default LLM")
}
