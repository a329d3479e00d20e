package tenants

import (
	"fmt"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"gke-gpu-platform/workloads/internal/objects"
)

// This file finds out whether the stack made a namespace, or took over one that was there. Pulumi's provider does either
// without saying which, and can't look for an object that may be missing.

const claimedAnnotation = "myorg.example.com/claimed-at"

// probeOrigin makes the namespace if it is missing, and notes on it when the stack first wanted it. That is when its first
// volume was made, which in every release comes before the namespace. So a namespace that is older is someone else's.
func probeOrigin(s objects.Scope, t *tenant) (err error) {
	annotations := objects.OverridingHandEdits(pulumi.StringMap{
		claimedAnnotation: t.volume.Metadata.CreationTimestamp().Elem(),
	})
	t.origin, err = corev1.NewNamespacePatch(s.Ctx, t.Resource("origin-of-"+t.Name), &corev1.NamespacePatchArgs{
		Metadata: metav1.ObjectMetaPatchArgs{Name: pulumi.String(t.Name), Annotations: annotations},
	}, s.Options,
		// Another bucket brings a new volume, which must not change the answer.
		pulumi.IgnoreChanges([]string{"metadata.annotations"}),
		// Undoing the patch would make the namespace again, just after it has been deleted.
		pulumi.RetainOnDelete(true),
	)
	return err
}

// madeByTheStack waits for the probe, because the answer decides options, which can't be outputs.
func madeByTheStack(s objects.Scope, t *tenant) (bool, error) {
	result, err := internals.UnsafeAwaitOutput(s.Ctx.Context(), t.origin.Metadata)
	if err != nil {
		return false, fmt.Errorf("reading namespace %s: %w", t.Name, err)
	}
	meta, known := result.Value.(*metav1.ObjectMetaPatch)
	if !result.Known || !known || meta == nil || meta.CreationTimestamp == nil {
		// A preview shows the usual case. An update that does not know, as with --target, keeps the namespace.
		return s.Ctx.DryRun() || result.Known, nil
	}
	// Both times are in UTC and of one form, so they compare as text.
	return *meta.CreationTimestamp >= meta.Annotations[claimedAnnotation], nil
}
