package tenants

import (
	"strconv"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/workloads/internal/objects"
)

func namespaceLabels(s objects.Scope, t *tenant) pulumi.StringMap {
	// The level is baseline and not restricted, because the default LLM and trainer images run as root.
	labels := s.WithUsersLabels(objects.PodSecurity("baseline"))
	labels[objects.TenantLabel] = pulumi.String("true")
	labels[objects.GPUCapLabel] = pulumi.String(strconv.Itoa(t.MaxGPUsPerPod))
	if t.IsMain {
		labels[contract.MainLabel] = pulumi.String("true")
	}
	return labels
}

// borrowNamespace is for one that was there before the stack. When the stack lets go of it, only the labels go.
func borrowNamespace(s objects.Scope, t *tenant) error {
	labels, err := corev1.NewNamespacePatch(s.Ctx, t.Resource("labels-of-"+t.Name), &corev1.NamespacePatchArgs{
		Metadata: metav1.ObjectMetaPatchArgs{Name: pulumi.String(t.Name), Labels: namespaceLabels(s, t), Annotations: objects.OverridingHandEdits(pulumi.StringMap{})},
	}, s.Options, pulumi.DependsOn([]pulumi.Resource{t.origin}))
	if err != nil {
		return err
	}
	_, err = newNamespace(s, t, nil, pulumi.RetainOnDelete(true), pulumi.DependsOn([]pulumi.Resource{labels}))
	return err
}

func newNamespace(
	s objects.Scope, t *tenant, labels pulumi.StringMapInput, options ...pulumi.ResourceOption,
) (*corev1.Namespace, error) {
	namespace, err := corev1.NewNamespace(s.Ctx, t.Key, &corev1.NamespaceArgs{
		Metadata: metav1.ObjectMetaArgs{Name: pulumi.String(t.Name), Labels: labels},
	}, append(options, s.Options, protection(s, t))...)
	if err != nil {
		return nil, err
	}
	t.Ref = namespace.Metadata.Name()
	return namespace, nil
}

func protection(s objects.Scope, t *tenant) pulumi.ResourceOption {
	return pulumi.Protect(s.Plan.DeletionProtection && !t.Retired)
}

// serviceAccount is the identity that reaches the bucket. It has no rights in the cluster.
func serviceAccount(s objects.Scope, t *tenant) error {
	account, err := corev1.NewServiceAccount(s.Ctx, t.Resource("workload"), &corev1.ServiceAccountArgs{
		Metadata: objects.Meta(t.Ref, t.ServiceAccount), AutomountServiceAccountToken: pulumi.Bool(false),
	}, s.Options)
	t.Ready = append(t.Ready, account)
	return err
}
