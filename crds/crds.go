// Package crds registers the ModelTuning CRD, which is generated from the types in api/v1.
package crds

import (
	_ "embed"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apiextensions"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/internal/layer"
)

// The names of the ModelTuning API.
const (
	Group      = "myorg.example.com"
	APIVersion = Group + "/v1"
	Kind       = "ModelTuning"
	Plural     = "modeltunings"
	Name       = Plural + "." + Group
)

//go:embed modeltunings.yaml
var manifest []byte

// CRDs is the layer.
type CRDs struct{ layer.Component }

// New builds the layer. The API server writes the pool into each new run that names none, so a later default moves no run.
func New(ctx *pulumi.Context, provider pulumi.ProviderResource, pool string) (*CRDs, error) {
	var crd struct{ Spec map[string]any }
	if err := yaml.Unmarshal(manifest, &crd); err != nil {
		return nil, err
	}
	field := crd.Spec["versions"].([]any)[0].(map[string]any)
	for _, key := range []string{"schema", "openAPIV3Schema", "properties", "spec", "properties", "pool"} {
		field = field[key].(map[string]any)
	}
	field["default"] = pool
	crds := &CRDs{}
	return crds, crds.Register(ctx, "gpuplatform:crds:CRDs", "crds", func(parent pulumi.ResourceOption) error {
		_, err := apiextensions.NewCustomResource(ctx, Plural, &apiextensions.CustomResourceArgs{
			ApiVersion: pulumi.String("apiextensions.k8s.io/v1"),
			Kind:       pulumi.String("CustomResourceDefinition"),
			Metadata: metav1.ObjectMetaArgs{
				Name: pulumi.String(Name),
				// Until the CRD is Established, the API server does not know the kind, and creating the first ModelTuning would fail.
				Annotations: pulumi.StringMap{"pulumi.com/waitFor": pulumi.String("condition=Established")},
			},
			OtherFields: kubernetes.UntypedArgs{"spec": crd.Spec},
		}, parent, pulumi.Provider(provider))
		return err
	})
}
