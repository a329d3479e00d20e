package workloads

import (
	_ "embed"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apiextensions"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/crds"
)

const sampleName, datasetName = "example-model-tuning", "my-dataset"

// A small model-written dataset.
//
//go:embed my-dataset.jsonl
var dataset string

// tuning installs the operator, gives every namespace the dataset to try it with, and starts the sample run.
func (b *builder) tuning() error {
	if b.plan.Tuning == nil {
		return nil
	}
	operator, err := b.operator()
	if err != nil {
		return err
	}
	needs := []pulumi.Resource{operator}
	for _, t := range b.tenants {
		configMap, err := corev1.NewConfigMap(b.ctx, t.resource(datasetName), &corev1.ConfigMapArgs{
			Metadata: objectMeta(t.name, datasetName), Data: pulumi.StringMap{"train.jsonl": pulumi.String(dataset)},
		}, b.options)
		if err != nil {
			return err
		}
		if t == b.main {
			needs = append(needs, configMap)
		}
	}
	if !b.plan.Tuning.Sample {
		return nil
	}

	b.layer.SampleName = sampleName
	_, err = apiextensions.NewCustomResource(b.ctx, sampleName, &apiextensions.CustomResourceArgs{
		ApiVersion: pulumi.String(crds.APIVersion),
		Kind:       pulumi.String(crds.Kind),
		Metadata:   objectMeta(b.main.name, sampleName),
		OtherFields: kubernetes.UntypedArgs{"spec": map[string]any{
			"modelType":   "transformer",
			"dataSetName": datasetName,
			"parameters":  map[string]any{"learningRate": "0.01", "numberOfEpochs": "10"},
		}},
	}, b.options,
		// The operator comes after the CRD is Established and the stack's own pods have their GPUs.
		pulumi.DependsOn(needs),
	)
	return err
}
