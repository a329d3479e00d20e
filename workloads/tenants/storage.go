package tenants

import (
	"fmt"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

// volumeAndOrigin comes before the namespace, if that has a bucket.
func volumeAndOrigin(s objects.Scope, t *tenant) (err error) {
	if t.Bucket == nil {
		return nil
	}
	if t.volume, err = bucketVolume(s, t); err != nil {
		return err
	}
	return probeOrigin(s, t)
}

// namespaceWithStorage registers the two together, because how the claim is deleted depends on the namespace.
func namespaceWithStorage(s objects.Scope, t *tenant) error {
	// Many storage classes bind only once a pod uses the claim.
	annotations := objects.SkipReadyWait()
	if t.volume == nil {
		// The data lives in the claim, and deleting the namespace would delete that too.
		keep := pulumi.RetainOnDelete(true)
		if _, err := newNamespace(s, t, namespaceLabels(s, t), keep); err != nil {
			return err
		}
		return newClaim(s, t, nil, annotations, keep, protection(s, t))
	}

	isOurs, err := madeByTheStack(s, t)
	if err != nil {
		return err
	}
	annotations[contract.OnBucketAnnotation] = pulumi.String("true")
	// The volume's ID is its name, but is unknown in a preview of a new volume. A known name would make that preview try to edit the bound claim.
	volumeName := t.volume.ID().ToStringOutput()
	if !isOurs {
		if err := borrowNamespace(s, t); err != nil {
			return err
		}
		return newClaim(s, t, volumeName, annotations)
	}
	// A claim cannot be deleted while a pod uses it, nor a volume while it is claimed. So the namespace is deleted
	// first, taking running pods and the claim with it, and the volume last.
	namespace, err := newNamespace(s, t, namespaceLabels(s, t), pulumi.DependsOn([]pulumi.Resource{t.volume, t.origin}))
	if err != nil {
		return err
	}
	return newClaim(s, t, volumeName, annotations, pulumi.DeletedWith(namespace))
}

func bucketVolume(s objects.Scope, t *tenant) (*corev1.PersistentVolume, error) {
	storage := s.Plan.Storage
	return corev1.NewPersistentVolume(s.Ctx, contract.ClaimName+"-"+t.Key, &corev1.PersistentVolumeArgs{
		Spec: corev1.PersistentVolumeSpecArgs{
			AccessModes:                   pulumi.ToStringArray([]string{storage.AccessMode}),
			Capacity:                      pulumi.StringMap{"storage": pulumi.String(storage.Size)},
			StorageClassName:              pulumi.String(storage.Class),
			PersistentVolumeReclaimPolicy: pulumi.String("Retain"),
			// No other namespace can claim it.
			ClaimRef:     corev1.ObjectReferenceArgs{Namespace: pulumi.String(t.Name), Name: pulumi.String(contract.ClaimName)},
			MountOptions: pulumi.ToStringArray(bucketMountOptions(storage)),
			Csi:          corev1.CSIPersistentVolumeSourceArgs{Driver: pulumi.String("gcsfuse.csi.storage.gke.io"), VolumeHandle: t.Bucket},
		},
	}, s.Options,
		// A volume that was bound once never binds to another claim.
		pulumi.ReplaceOnChanges([]string{"spec.claimRef.namespace"}),
	)
}

// bucketMountOptions holds the cache settings too. The driver turns its volume attributes into these same options,
// but a volume's attributes are immutable: a change to them would replace the volume and its claim.
func bucketMountOptions(storage settings.Storage) []string {
	return []string{
		// Pods see folders that were uploaded to the bucket, and any user in a pod can write.
		"implicit-dirs", "file-mode=666", "dir-mode=777",
		// A new file shows at once, and a rewritten one within a minute. By default, the largest machines would cache what they saw for ever.
		"metadata-cache:ttl-secs:60", "metadata-cache:negative-ttl-secs:0",
		// Weights are read in many small ranges, each of which would otherwise be a request to the bucket.
		fmt.Sprintf("file-cache:max-size-mb:%d", storage.FileCacheMiB), "file-cache:cache-file-for-range-read:true",
	}
}

func newClaim(
	s objects.Scope, t *tenant, volume pulumi.StringPtrInput, annotations pulumi.StringMap,
	options ...pulumi.ResourceOption,
) error {
	storage := s.Plan.Storage
	spec := corev1.PersistentVolumeClaimSpecArgs{
		AccessModes: pulumi.ToStringArray([]string{storage.AccessMode}),
		Resources:   corev1.VolumeResourceRequirementsArgs{Requests: pulumi.StringMap{"storage": pulumi.String(storage.Size)}},
		VolumeName:  volume,
	}
	if storage.Class != "" {
		spec.StorageClassName = pulumi.String(storage.Class)
	}
	meta := objects.Meta(t.Ref, contract.ClaimName)
	meta.Annotations = annotations
	claim, err := corev1.NewPersistentVolumeClaim(s.Ctx, t.Resource(contract.ClaimName),
		&corev1.PersistentVolumeClaimArgs{Metadata: meta, Spec: spec}, append(options, s.Options)...)
	if err != nil {
		return err
	}
	t.Claim, t.Ready = claim.Metadata.Name().Elem(), append(t.Ready, claim)
	return nil
}
