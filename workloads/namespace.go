package workloads

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

const (
	// tenantLabel marks the namespaces of this stack.
	tenantLabel = "myorg.example.com/tenant"
	// mainLabel marks the main namespace, the only one whose pods may have the stack's priority classes.
	mainLabel = contract.MainLabel
)

// tenant is the main namespace or a team's, together with the resources that have been registered for it.
type tenant struct {
	settings.Namespace
	volume *corev1.PersistentVolume // nil without a bucket
	origin *corev1.NamespacePatch
	name   pulumi.StringPtrOutput
	claim  pulumi.StringOutput
	ready  []pulumi.Resource // what must be in place before its first pod

	hfToken, pullSecret pulumi.StringInput // the names of its Secrets, or nil
}

// resource names one of the tenant's objects in the state.
func (t *tenant) resource(name string) string { return t.Key + "/" + name }

func (b *builder) isMain(t *tenant) bool { return t.Key == b.plan.Namespaces[0].Key }

func (b *builder) namespaces() error {
	for _, planned := range b.plan.Namespaces {
		t := &tenant{Namespace: planned, ready: slices.Clone(b.admission)}
		if err := b.volumeAndOrigin(t); err != nil {
			return err
		}
		b.tenants = append(b.tenants, t)
	}
	// This loop waits for each origin, so all were asked for first.
	for _, t := range b.tenants {
		for _, step := range []func(*tenant) error{b.namespaceWithStorage, b.quotaAndDefaults, b.serviceAccount, b.isolate, b.admitMembers} {
			if err := step(t); err != nil {
				return err
			}
		}
	}
	b.main, b.layer.MainNamespace = b.tenants[0], b.tenants[0].name
	return nil
}

func (b *builder) namespaceLabels(t *tenant) pulumi.StringMap {
	// The level is baseline and not restricted, because the default LLM and trainer images run as root.
	labels := b.withUsersLabels(podSecurity("baseline"))
	labels[tenantLabel] = pulumi.String("true")
	labels[gpuCapLabel] = pulumi.String(strconv.Itoa(t.MaxGPUsPerPod))
	if b.isMain(t) {
		labels[mainLabel] = pulumi.String("true")
	}
	return labels
}

// borrowNamespace is for one that was there before the stack. When the stack lets go of it, only the labels go.
func (b *builder) borrowNamespace(t *tenant) error {
	labels, err := corev1.NewNamespacePatch(b.ctx, t.resource("labels-of-"+t.Name), &corev1.NamespacePatchArgs{
		Metadata: metav1.ObjectMetaPatchArgs{Name: pulumi.String(t.Name), Labels: b.namespaceLabels(t), Annotations: overridingHandEdits(pulumi.StringMap{})},
	}, b.options, pulumi.DependsOn([]pulumi.Resource{t.origin}))
	if err != nil {
		return err
	}
	_, err = b.namespace(t, nil, pulumi.RetainOnDelete(true), pulumi.DependsOn([]pulumi.Resource{labels}))
	return err
}

func (b *builder) namespace(t *tenant, labels pulumi.StringMapInput, options ...pulumi.ResourceOption) (*corev1.Namespace, error) {
	namespace, err := corev1.NewNamespace(b.ctx, t.Key, &corev1.NamespaceArgs{
		Metadata: metav1.ObjectMetaArgs{Name: pulumi.String(t.Name), Labels: labels},
	}, append(options, b.options, b.protection(t))...)
	if err != nil {
		return nil, err
	}
	t.name = namespace.Metadata.Name()
	return namespace, nil
}

func (b *builder) protection(t *tenant) pulumi.ResourceOption {
	return pulumi.Protect(b.plan.DeletionProtection && !t.Retired)
}

func podSecurity(level string) pulumi.StringMap {
	return pulumi.StringMap{
		"pod-security.kubernetes.io/enforce": pulumi.String(level),
		"pod-security.kubernetes.io/warn":    pulumi.String(level),
		"pod-security.kubernetes.io/audit":   pulumi.String("restricted"),
	}
}

func (b *builder) quotaAndDefaults(t *tenant) error {
	meta := objectMeta(t.name, contract.QuotaName)
	// The API server enforces the quota's status and not its spec. Without this wait, a pod made right after a raise would be refused.
	annotations := overridingHandEdits(waitFor(fmt.Sprintf(`jsonpath={.status.hard['requests.nvidia.com/gpu']}=%s`, canonicalQuantity(t.GPUQuota))))
	if b.plan.Kueue != nil || t.Retired {
		annotations[contract.ShareAnnotation] = pulumi.String(toJSON(b.shareOf(t)))
	}
	meta.Annotations = annotations
	// Kubernetes accepts a quota on GPU limits, but counts only requests.
	spec := corev1.ResourceQuotaSpecArgs{Hard: pulumi.StringMap{"requests." + settings.GPUResource: pulumi.String(canonicalQuantity(t.GPUQuota))}}
	if b.isMain(t) {
		// The quota leaves out the GPU Pod. A full quota refuses a pod outright, which would fail every update while runs hold the GPUs.
		// The operator still counts the GPU Pod's GPUs, and gives them to no run.
		spec.ScopeSelector = corev1.ScopeSelectorArgs{MatchExpressions: corev1.ScopedResourceSelectorRequirementArray{
			corev1.ScopedResourceSelectorRequirementArgs{
				ScopeName: pulumi.String("PriorityClass"), Operator: pulumi.String("NotIn"), Values: pulumi.ToStringArray([]string{gpuPodClass}),
			},
		}}
	}
	quota, err := corev1.NewResourceQuota(b.ctx, t.resource("gpu-quota"), &corev1.ResourceQuotaArgs{Metadata: meta, Spec: spec}, b.options)
	if err != nil {
		return err
	}

	// The defaults have no limit, which would refuse any pod that requests more, and no GPUs, which would go to pods that ask for none.
	defaults, err := corev1.NewLimitRange(b.ctx, t.resource("defaults"), &corev1.LimitRangeArgs{
		Metadata: objectMeta(t.name, "defaults"),
		Spec: corev1.LimitRangeSpecArgs{Limits: corev1.LimitRangeItemArray{corev1.LimitRangeItemArgs{
			Type:           pulumi.String("Container"),
			DefaultRequest: quantities(settings.Resources{MilliCPU: 100, MemoryMiB: 256}, 0),
		}}},
	}, b.options)
	t.ready = append(t.ready, quota, defaults)
	return err
}

// capDefaultNamespace allows no GPU in the namespace default, where a pod would escape every quota. It is where
// a pod lands when its author forgets the namespace. On an existing cluster, that namespace is not the stack's to cap.
func (b *builder) capDefaultNamespace() error {
	if b.plan.Target().Kind != settings.GKE {
		return nil
	}
	_, err := corev1.NewResourceQuota(b.ctx, "default/no-gpus", &corev1.ResourceQuotaArgs{
		// The API server's refusal quotes this name, and nothing else that could explain it.
		Metadata: objectMeta(pulumi.String("default"), "no-gpus-in-default-use-a-team-namespace"),
		Spec:     corev1.ResourceQuotaSpecArgs{Hard: pulumi.StringMap{"requests." + settings.GPUResource: pulumi.String("0")}},
	}, b.options)
	return err
}

// serviceAccount is the identity that reaches the bucket. It has no rights in the cluster.
func (b *builder) serviceAccount(t *tenant) error {
	account, err := corev1.NewServiceAccount(b.ctx, t.resource("workload"), &corev1.ServiceAccountArgs{
		Metadata: objectMeta(t.name, t.ServiceAccount), AutomountServiceAccountToken: pulumi.Bool(false),
	}, b.options)
	t.ready = append(t.ready, account)
	return err
}
