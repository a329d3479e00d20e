package workloads

import (
	_ "embed"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// A small model-written dataset.
//
//go:embed my-dataset.jsonl
var dataset string

// tuning installs the operator and Kueue, gives every namespace the dataset to try it with, and starts the sample run.
func (b *builder) tuning() error {
	if b.plan.Tuning == nil {
		return nil
	}
	operator, err := b.operator()
	if err != nil {
		return err
	}
	if err := b.kueue(operator); err != nil {
		return err
	}
	needs := []pulumi.Resource{operator}
	for _, t := range b.tenants {
		data := pulumi.StringMap{"train.jsonl": pulumi.String(dataset)}
		configMap, err := b.configMap(t.resource(settings.SampleDataset), objectMeta(t.name, settings.SampleDataset), data)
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
	return b.sample(needs)
}
