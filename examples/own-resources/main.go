// This program builds the whole platform, and adds a bucket for reports and a ConfigMap that tells pods its name.
package main

import (
	"fmt"

	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/storage"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"gke-gpu-platform/stack"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	days, err := config.TryInt(ctx, "reportDays")
	if err != nil {
		return fmt.Errorf("reportDays: %w", err)
	}
	// The platform refuses keys that it does not know, so it has to be told of ours.
	platform, err := stack.Run(ctx, "reportDays")
	if err != nil {
		return err
	}

	reports, err := storage.NewBucket(ctx, "reports", &storage.BucketArgs{
		Location:                 pulumi.String(platform.Plan.Google.Region),
		UniformBucketLevelAccess: pulumi.Bool(true),
		LifecycleRules: storage.BucketLifecycleRuleArray{storage.BucketLifecycleRuleArgs{
			Action:    storage.BucketLifecycleRuleActionArgs{Type: pulumi.String("Delete")},
			Condition: storage.BucketLifecycleRuleConditionArgs{Age: pulumi.Int(days)},
		}},
		// In a new project, the cluster's layer turns on the storage API.
	}, pulumi.DependsOn(platform.Cluster.Resources()))
	if err != nil {
		return err
	}
	ctx.Export("reports_bucket", reports.Name)

	_, err = corev1.NewConfigMap(ctx, "reports", &corev1.ConfigMapArgs{
		Metadata: metav1.ObjectMetaArgs{Namespace: platform.Workloads.MainNamespace, Name: pulumi.String("reports")},
		Data:     pulumi.StringMap{"bucket": reports.Name},
	}, pulumi.Provider(platform.Provider))
	return err
}
