// Package tuning registers the ModelTuning operator, the document that describes the stack to it, and the sample run.
package tuning

import (
	_ "embed"
	"encoding/json"
	"path"
	"slices"

	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	"gke-gpu-platform/workloads/tenants"
)

const operatorApp, operatorHealthPort = contract.OperatorName, 8081

// The operator's own tests run it under these same rules.
//
//go:embed operator_rules.json
var operatorRules []byte

// Operator is the registered operator.
type Operator struct {
	Deployment pulumi.Resource
	Namespace  pulumi.StringPtrOutput
	PullSecret pulumi.StringInput // nil without registryAuth
}

// NewNamespace registers the operator's namespace. A stack has it even with tuning off, since it holds the record of usage.
func NewNamespace(s objects.Scope) (*corev1.Namespace, error) {
	return corev1.NewNamespace(s.Ctx, "operator", &corev1.NamespaceArgs{
		Metadata: metav1.ObjectMetaArgs{Name: pulumi.String(settings.OperatorNamespace), Labels: s.WithUsersLabels(objects.PodSecurity("restricted"))},
	}, s.Options)
}

// NewOperator registers the operator in that namespace. The operator starts after the given resources.
func NewOperator(
	s objects.Scope, namespace *corev1.Namespace, namespaces tenants.Tenants, image pulumi.StringInput, after []pulumi.Resource,
) (*Operator, error) {
	name := namespace.Metadata.Name()
	if err := s.IsolateNamespace("operator/isolation", name, metav1.LabelSelectorArgs{}); err != nil {
		return nil, err
	}
	rights, err := operatorRights(s, namespaces, name)
	if err != nil {
		return nil, err
	}
	pullSecret, err := s.Secret("operator-registry-auth", name, objects.RegistryAuth(s.Plan.RegistryAuth))
	if err != nil {
		return nil, err
	}

	container := operatorContainer(s, image, platformArgument(s, namespaces))
	volumes := mountLauncherToken(&container)
	spec := objects.PlacedPodSpec(s.Plan.CPU, pullSecret, container)
	spec.Volumes = volumes
	spec.ServiceAccountName = pulumi.String(operatorApp)
	spec.PriorityClassName = pulumi.String(objects.OperatorClass)
	// The update fails unless the new pod gets ready in time. Once it is ready, it acts on the new config.
	meta := s.DeploymentMeta(name, operatorApp, pulumi.StringMap{"pulumi.com/timeoutSeconds": pulumi.String("300")})
	deployment, err := appsv1.NewDeployment(s.Ctx, "operator", &appsv1.DeploymentArgs{
		Metadata: meta,
		Spec: appsv1.DeploymentSpecArgs{
			Replicas: pulumi.Int(1),
			Selector: metav1.LabelSelectorArgs{MatchLabels: objects.AppLabels(operatorApp)},
			// The old pod goes first, since the new one is ready only once it has the leader lease. Recreate would do that too, but an
			// existing Deployment with the default strategy refuses a server-side apply that changes it to Recreate.
			Strategy: objects.RollingUpdate(0, 1),
			Template: corev1.PodTemplateSpecArgs{Metadata: metav1.ObjectMetaArgs{Labels: s.WithUsersLabels(objects.AppLabels(operatorApp))}, Spec: spec},
		},
	}, s.Options,
		// The operator cannot start without its rights in every namespace.
		pulumi.DependsOn(slices.Concat(rights, namespaces.FixedSecrets, after)),
	)
	return &Operator{Deployment: deployment, Namespace: name, PullSecret: pullSecret}, err
}

func operatorContainer(s objects.Scope, image pulumi.StringInput, platform pulumi.StringOutput) corev1.ContainerArgs {
	// Readiness is probed often, since each update waits for it.
	readiness := objects.EveryTwoSeconds(objects.HTTPProbe("/readyz", operatorHealthPort, 3))
	return corev1.ContainerArgs{
		Name:  pulumi.String("operator"),
		Image: image,
		Args: pulumi.StringArray{
			// The document is an argument and not a ConfigMap, so that a change to it restarts the operator.
			layer.SecretIf(s.Plan.Tuning.HoldsSecret, platform),
			pulumi.String("--leader-election-namespace=" + settings.OperatorNamespace),
			pulumi.Sprintf("--health-probe-bind-address=:%d", operatorHealthPort),
			pulumi.String("--metrics-bind-address=:8080"),
		},
		Ports:           objects.ContainerPort("metrics", 8080),
		ReadinessProbe:  readiness,
		LivenessProbe:   objects.HTTPProbe("/healthz", operatorHealthPort, 3),
		Resources:       objects.Resources(settings.Resources{MilliCPU: 50, MemoryMiB: 128}, settings.Resources{MilliCPU: 1000, MemoryMiB: 512}, 0),
		SecurityContext: objects.Unprivileged(),
	}
}

// operatorRights lets the operator see every ModelTuning, but make pods only in the stack's namespaces.
func operatorRights(
	s objects.Scope, namespaces tenants.Tenants, namespace pulumi.StringPtrOutput,
) ([]pulumi.Resource, error) {
	var rules struct{ Cluster, Namespace, Main, Serving, Own []objects.Rule }
	if err := json.Unmarshal(operatorRules, &rules); err != nil {
		return nil, err
	}
	account, err := corev1.NewServiceAccount(s.Ctx, "operator", &corev1.ServiceAccountArgs{Metadata: objects.Meta(namespace, operatorApp)}, s.Options)
	if err != nil {
		return nil, err
	}
	subjects := rbacv1.SubjectArray{rbacv1.SubjectArgs{Kind: pulumi.String("ServiceAccount"), Namespace: namespace, Name: account.Metadata.Name().Elem()}}

	everywhere, err := s.GrantEverywhere("operator", operatorApp, rules.Cluster, subjects)
	if err != nil {
		return nil, err
	}
	own, err := s.Grant("operator", namespace, operatorApp, rules.Own, subjects)
	if err != nil {
		return nil, err
	}
	rights := []pulumi.Resource{everywhere, own}
	for _, t := range namespaces.All {
		granted := rules.Namespace
		if t.IsMain {
			granted = slices.Concat(granted, rules.Main)
		}
		if t.IsMain && s.Plan.Gateway != nil {
			granted = slices.Concat(granted, rules.Serving)
		}
		binding, err := s.Grant(t.Resource("operator"), t.Ref, operatorApp, granted, subjects)
		if err != nil {
			return nil, err
		}
		rights = append(append(rights, binding), t.Ready...)
	}
	return rights, nil
}

// mountLauncherToken gives the operator the token with which it proves itself to the launchers.
func mountLauncherToken(container *corev1.ContainerArgs) corev1.VolumeArray {
	volume := objects.Projected(objects.TokenProjection(path.Base(contract.LauncherTokenFile),
		pulumi.String(contract.LauncherAudience)))
	volume.Name = pulumi.String("launcher-token")
	container.VolumeMounts = corev1.VolumeMountArray{corev1.VolumeMountArgs{Name: volume.Name, MountPath: pulumi.String(path.Dir(contract.LauncherTokenFile))}}
	return corev1.VolumeArray{volume}
}
