package workloads

import (
	"encoding/json"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apiextensions"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/crds"
	"gke-gpu-platform/internal/layer"
)

const sampleName = "example-model-tuning"

// immutableRunFields are those that the CRD refuses to change. It refuses a new pool only while the run is Running, which an update can't know.
var immutableRunFields = []string{
	"spec.modelType", "spec.dataSetName", "spec.parameters", "spec.baseModel", "spec.method", "spec.objective",
	"spec.gpus", "spec.nodes", "spec.pool", "spec.image", "spec.command", "spec.startFrom",
}

// sample starts the sample run.
func (b *builder) sample(needs []pulumi.Resource) error {
	var spec any = b.plan.Tuning.SampleSpec
	secret := b.plan.Tuning.HoldsSecret
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	// A preview tries a run's replacement as an edit of the old run, which has the same name. That fails, but is skipped if an input is unknown.
	// So the run refers to this copy of its spec, which is replaced whenever the spec changes, and whose ID is unknown in just those previews.
	record, err := b.configMap("sample-spec", objectMeta(b.main.name, ""), pulumi.StringMap{"spec.json": layer.SecretIf(secret, pulumi.String(text))})
	if err != nil {
		return err
	}
	meta := objectMeta(b.main.name, sampleName)
	meta.Annotations = pulumi.StringMap{crds.Group + "/sample-spec": record.ID().ToStringOutput()}

	if secret {
		spec = pulumi.ToSecret(spec)
	}

	b.layer.SampleName = sampleName
	_, err = apiextensions.NewCustomResource(b.ctx, sampleName, &apiextensions.CustomResourceArgs{
		ApiVersion:  pulumi.String(crds.APIVersion),
		Kind:        pulumi.String(crds.Kind),
		Metadata:    meta,
		OtherFields: kubernetes.UntypedArgs{"spec": spec},
	}, b.options,
		// The operator comes after the CRD is Established and the stack's own pods have their GPUs.
		pulumi.DependsOn(needs),
		pulumi.ReplaceOnChanges(immutableRunFields), pulumi.DeleteBeforeReplace(true),
		secretStatusIf(secret),
	)
	return err
}
