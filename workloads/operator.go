package workloads

import (
	_ "embed"
	"encoding/json"
	"slices"

	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

const operatorApp, operatorHealthPort = contract.OperatorName, 8081

// The operator's own tests run it under these same rules.
//
//go:embed operator_rules.json
var operatorRules []byte

func (b *builder) operator() (pulumi.Resource, error) {
	namespace, err := corev1.NewNamespace(b.ctx, "operator", &corev1.NamespaceArgs{
		Metadata: metav1.ObjectMetaArgs{Name: pulumi.String(settings.OperatorNamespace), Labels: b.withUsersLabels(podSecurity("restricted"))},
	}, b.options)
	if err != nil {
		return nil, err
	}
	name := namespace.Metadata.Name()
	if err := b.isolateNamespace("operator/isolation", name, metav1.LabelSelectorArgs{}); err != nil {
		return nil, err
	}
	rights, err := b.operatorRights(name)
	if err != nil {
		return nil, err
	}
	b.operatorPullSecret, err = b.registryAuth("operator-registry-auth", objectMeta(name, ""), b.plan.RegistryAuth)
	if err != nil {
		return nil, err
	}

	container := b.operatorContainer()
	volumes := mountLauncherToken(&container)
	spec := placedPodSpec(b.plan.CPU, b.operatorPullSecret, container)
	spec.Volumes = volumes
	spec.ServiceAccountName = pulumi.String(operatorApp)
	spec.PriorityClassName = pulumi.String(operatorClass)
	b.offerMetrics(name, operatorApp, "metrics")
	// The update fails unless the new pod gets ready in time. Once it is ready, it acts on the new config.
	meta := b.deploymentMeta(name, operatorApp, pulumi.StringMap{"pulumi.com/timeoutSeconds": pulumi.String("300")})
	return appsv1.NewDeployment(b.ctx, "operator", &appsv1.DeploymentArgs{
		Metadata: meta,
		Spec: appsv1.DeploymentSpecArgs{
			Replicas: pulumi.Int(1),
			Selector: metav1.LabelSelectorArgs{MatchLabels: appLabels(operatorApp)},
			// The old pod goes first, since the new one is ready only once it has the leader lease. Recreate would do that too, but an
			// existing Deployment with the default strategy refuses a server-side apply that changes it to Recreate.
			Strategy: rollingUpdate(0, 1),
			Template: corev1.PodTemplateSpecArgs{Metadata: metav1.ObjectMetaArgs{Labels: b.withUsersLabels(appLabels(operatorApp))}, Spec: spec},
		},
	}, b.options,
		// The operator cannot start without the CRD, or without its rights in every namespace.
		pulumi.DependsOn(slices.Concat(rights, b.CRDs, b.fixedSecrets)),
		// When a stack is unpaused, its own pods get their GPUs before the operator starts the waiting runs.
		pulumi.DependsOn(b.gpuUsers),
	)
}

func (b *builder) operatorContainer() corev1.ContainerArgs {
	platformFlag := b.platformDocument().ApplyT(func(document string) string { return "--" + contract.PlatformFlag + "=" + literal(document) }).(pulumi.StringOutput)
	// Readiness is probed often, since each update waits for it.
	readiness := everyTwoSeconds(httpProbe("/readyz", operatorHealthPort, 3))
	return corev1.ContainerArgs{
		Name:  pulumi.String("operator"),
		Image: b.OperatorImage,
		Args: pulumi.StringArray{
			// The document is an argument and not a ConfigMap, so that a change to it restarts the operator.
			layer.SecretIf(b.plan.Tuning.HoldsSecret, platformFlag),
			pulumi.String("--leader-election-namespace=" + settings.OperatorNamespace),
			pulumi.Sprintf("--health-probe-bind-address=:%d", operatorHealthPort),
			pulumi.String("--metrics-bind-address=:8080"),
		},
		Env:             corev1.EnvVarArray{corev1.EnvVarArgs{Name: pulumi.String(contract.DetailsVariable), Value: pulumi.String(platformDetails(b.plan))}},
		Ports:           containerPort("metrics", 8080),
		ReadinessProbe:  readiness,
		LivenessProbe:   httpProbe("/healthz", operatorHealthPort, 3),
		Resources:       resources(settings.Resources{MilliCPU: 50, MemoryMiB: 128}, settings.Resources{MilliCPU: 1000, MemoryMiB: 512}, 0),
		SecurityContext: unprivileged(),
	}
}

// operatorRights lets the operator see every ModelTuning, but make pods only in the stack's namespaces.
func (b *builder) operatorRights(namespace pulumi.StringPtrOutput) ([]pulumi.Resource, error) {
	var rules struct{ Cluster, Namespace, Main, Serving, Own []rule }
	if err := json.Unmarshal(operatorRules, &rules); err != nil {
		return nil, err
	}
	account, err := corev1.NewServiceAccount(b.ctx, "operator", &corev1.ServiceAccountArgs{Metadata: objectMeta(namespace, operatorApp)}, b.options)
	if err != nil {
		return nil, err
	}
	subjects := rbacv1.SubjectArray{rbacv1.SubjectArgs{Kind: pulumi.String("ServiceAccount"), Namespace: namespace, Name: account.Metadata.Name().Elem()}}

	everywhere, err := b.grantEverywhere("operator", operatorApp, rules.Cluster, subjects)
	if err != nil {
		return nil, err
	}
	own, err := b.grant("operator", namespace, operatorApp, rules.Own, subjects)
	if err != nil {
		return nil, err
	}
	rights := []pulumi.Resource{everywhere, own}
	for _, t := range b.tenants {
		granted := rules.Namespace
		if t == b.main {
			granted = slices.Concat(granted, rules.Main)
		}
		if t == b.main && b.plan.Gateway != nil {
			granted = slices.Concat(granted, rules.Serving)
		}
		binding, err := b.grant(t.resource("operator"), t.name, operatorApp, granted, subjects)
		if err != nil {
			return nil, err
		}
		rights = append(append(rights, binding), t.ready...)
	}
	return rights, nil
}
