package tuning

import (
	"encoding/json"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apiextensions"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/crds"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	"gke-gpu-platform/workloads/tenants"
)

// SampleName is the name of the sample run.
const SampleName = "example-model-tuning"

// immutableRunFields are those that the CRD refuses to change. It refuses a new pool only while the run is Running, which an update can't know.
var immutableRunFields = []string{
	"spec.modelType", "spec.dataSetName", "spec.parameters", "spec.baseModel", "spec.method", "spec.objective",
	"spec.gpus", "spec.nodes", "spec.pool", "spec.image", "spec.command", "spec.startFrom",
}

// NewSample gives every namespace a dataset to try the operator with, and starts the sample run if that is on.
func NewSample(s objects.Scope, namespaces tenants.Tenants, operator *Operator, dataset string) error {
	const name = settings.SampleDataset
	needs, data := []pulumi.Resource{operator.Deployment}, pulumi.StringMap{"train.jsonl": pulumi.String(dataset)}
	for _, t := range namespaces.All {
		configMap, err := s.ConfigMap(t.Resource(name), objects.Meta(t.Ref, name), data)
		if err != nil {
			return err
		}
		if t.IsMain {
			needs = append(needs, configMap)
		}
	}
	if !s.Plan.Tuning.Sample {
		return nil
	}
	return sampleRun(s, namespaces.Main, needs)
}

func sampleRun(s objects.Scope, main *objects.Tenant, needs []pulumi.Resource) error {
	var spec any = s.Plan.Tuning.SampleSpec
	secret := s.Plan.Tuning.HoldsSecret
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	// A preview tries a run's replacement as an edit of the old run, which has the same name. That fails, but is skipped if an input is unknown.
	// So the run refers to this copy of its spec, which is replaced whenever the spec changes, and whose ID is unknown in just those previews.
	record, err := s.ConfigMap("sample-spec", objects.Meta(main.Ref, ""), pulumi.StringMap{"spec.json": layer.SecretIf(secret, pulumi.String(text))})
	if err != nil {
		return err
	}
	meta := objects.Meta(main.Ref, SampleName)
	meta.Annotations = pulumi.StringMap{crds.Group + "/sample-spec": record.ID().ToStringOutput()}

	if secret {
		spec = pulumi.ToSecret(spec)
	}

	_, err = apiextensions.NewCustomResource(s.Ctx, SampleName, &apiextensions.CustomResourceArgs{
		ApiVersion:  pulumi.String(crds.APIVersion),
		Kind:        pulumi.String(crds.Kind),
		Metadata:    meta,
		OtherFields: kubernetes.UntypedArgs{"spec": spec},
	}, s.Options,
		// The operator comes after the CRD is Established and the stack's own pods have their GPUs.
		pulumi.DependsOn(needs),
		pulumi.ReplaceOnChanges(immutableRunFields), pulumi.DeleteBeforeReplace(true),
		objects.SecretStatusIf(secret),
	)
	return err
}
