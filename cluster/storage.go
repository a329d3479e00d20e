package cluster

import (
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/artifactregistry"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/storage"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// buckets gives each namespace a bucket that its pods and members can use, and no one else's can.
func (b *builder) buckets(projectNumber pulumi.StringOutput) (pulumi.StringMap, error) {
	names := pulumi.StringMap{}
	for _, namespace := range b.plan.Namespaces {
		bucket, err := b.bucket(namespace)
		if err != nil {
			return nil, err
		}
		names[namespace.Name] = bucket

		pods := pulumi.Sprintf("principal://iam.googleapis.com/projects/%s/locations/global/workloadIdentityPools/%s/subject/ns/%s/sa/%s",
			projectNumber, b.workloadPool(), namespace.Name, namespace.ServiceAccount)
		if err := b.letUseBucket(namespace.Key+"/pods", bucket, pods, nil); err != nil {
			return nil, err
		}
		// Another team or stack may give a member the same bucket, so a member's binding gets a title of its own. See alwaysTrue.
		ownBinding := storage.BucketIAMMemberConditionArgs{Title: pulumi.String(b.google.Prefix + "-" + namespace.Key), Expression: alwaysTrue}
		for _, member := range iamMembers(namespace) {
			if err := b.letUseBucket(namespace.Key+"/"+member, bucket, pulumi.String(member), ownBinding); err != nil {
				return nil, err
			}
		}
	}
	return names, nil
}

// Google refuses a bucket's name that contains "google", or a look-alike such as "g00gle".
var withoutGoogle = strings.NewReplacer("goog", "g-oog", "g00g", "g-00g")

func (b *builder) bucket(namespace settings.Namespace) (pulumi.StringInput, error) {
	if namespace.Bucket != "" {
		return pulumi.String(namespace.Bucket), nil
	}
	// Pulumi adds a random suffix, so a stack that is destroyed and built again does not clash with its kept bucket.
	bucket, err := storage.NewBucket(b.ctx, withoutGoogle.Replace("models-"+namespace.Key), &storage.BucketArgs{
		Project:                b.project,
		Location:               pulumi.String(strings.ToUpper(b.google.Region)),
		Labels:                 b.labels(),
		PublicAccessPrevention: pulumi.String("enforced"),
		// Workload Identity principals can write only to a bucket with uniform access.
		UniformBucketLevelAccess: pulumi.Bool(true),
	}, b.options,
		pulumi.RetainOnDelete(true),
		// A bucket cannot move. When the cluster does, it keeps this one rather than start with an empty one.
		pulumi.IgnoreChanges([]string{"location"}),
	)
	if err != nil {
		return nil, err
	}
	return bucket.Name, nil
}

// letUseBucket grants access to a bucket's objects. Don't add DeleteBeforeReplace: the member would lose access during the update.
func (b *builder) letUseBucket(name string, bucket, member pulumi.StringInput, condition storage.BucketIAMMemberConditionPtrInput) error {
	_, err := storage.NewBucketIAMMember(b.ctx, name, &storage.BucketIAMMemberArgs{
		Bucket: bucket, Member: member, Role: pulumi.String("roles/storage.objectUser"), Condition: condition,
	}, b.options)
	return err
}

// imageRepository returns where the operator's image goes, or nil when the config has another place for it.
func (b *builder) imageRepository() (pulumi.StringInput, error) {
	if tuning := b.plan.Tuning; tuning == nil || tuning.OperatorImage != "" || tuning.ImageRepository != "" {
		return nil, nil
	}
	repository, err := artifactregistry.NewRepository(b.ctx, "images-"+b.google.Region, &artifactregistry.RepositoryArgs{
		Project:      b.project,
		Location:     pulumi.String(b.google.Region),
		RepositoryId: pulumi.String(b.google.Prefix),
		Format:       pulumi.String("DOCKER"),
		Labels:       b.labels(),
	}, b.options)
	if err != nil {
		return nil, err
	}
	// Waiting for the ID holds the push back until the repository exists.
	return repository.ID().ApplyT(func(pulumi.ID) string {
		return b.google.Region + "-docker.pkg.dev/" + b.google.Project + "/" + b.google.Prefix + "/modeltuning-operator"
	}).(pulumi.StringOutput), nil
}
