// Package serving registers the models, the gateway in front of them, and the ways in which callers reach both.
package serving

import (
	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	"gke-gpu-platform/workloads/tenants"
)

const gatewayApp = contract.GatewayName

// The gateway may face the internet, so it can change nothing but the Leases in which it reports.
var gatewayRules = []objects.Rule{
	{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: objects.Read},
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: objects.Read},
	{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{contract.AdaptersName}, Verbs: objects.Read},
	{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{contract.CallersName}, Verbs: objects.Read},
	{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"list", "watch", "create", "patch"}},
}

// How long it takes until nothing sends a stopping pod new connections. Google's load balancers are slower than a Service.
var drainSeconds = map[settings.Exposure]int{settings.InCluster: 5, settings.InVPC: 20, settings.Public: 90}

// Gateway is the registered gateway. A stack without one has the zero value.
type Gateway struct {
	Endpoint, IP pulumi.StringInput
	ready        []pulumi.Resource // what to depend on in order to come after its rollout
}

// NewGateway registers the gateway, which runs the operator's image. Only a public gateway needs an address.
func NewGateway(
	s objects.Scope, namespaces tenants.Tenants, image pulumi.StringInput, public *PublicAddress,
) (Gateway, error) {
	deployment, err := gatewayDeployment(s, namespaces, image)
	if err != nil {
		return Gateway{}, err
	}
	if err := letLaunchersReviewTokens(s, namespaces.Main); err != nil {
		return Gateway{}, err
	}
	return exposeGateway(s, namespaces, []pulumi.Resource{deployment}, public)
}

// gatewayDeployment runs the gateway. The gateway learns of the models from their Deployments, and of its callers from
// a Secret, so a change to either does not restart it.
func gatewayDeployment(s objects.Scope, namespaces tenants.Tenants, image pulumi.StringInput) (pulumi.Resource, error) {
	gateway, main := s.Plan.Gateway, namespaces.Main
	account, err := corev1.NewServiceAccount(s.Ctx, gatewayApp, &corev1.ServiceAccountArgs{Metadata: objects.Meta(main.Ref, gatewayApp)}, s.Options)
	if err != nil {
		return nil, err
	}
	rights, err := s.Grant(gatewayApp, main.Ref, gatewayApp, gatewayRules, rbacv1.SubjectArray{
		rbacv1.SubjectArgs{Kind: pulumi.String("ServiceAccount"), Namespace: main.Ref, Name: account.Metadata.Name().Elem()},
	})
	if err != nil {
		return nil, err
	}
	callers, err := callersSecret(s, namespaces)
	if err != nil {
		return nil, err
	}
	selector := metav1.LabelSelectorArgs{MatchLabels: objects.AppLabels(gatewayApp)}
	spec := objects.PlacedPodSpec(s.Plan.CPU, main.PullSecret, gatewayContainer(s, image))
	spec.ServiceAccountName, spec.PriorityClassName = pulumi.String(gatewayApp), pulumi.String(objects.ServingClass)
	// It ends as soon as its last request has been answered.
	spec.TerminationGracePeriodSeconds = pulumi.Int(drainSeconds[gateway.Expose] + gateway.HoldSeconds + contract.LongestAnswerSeconds)
	spec.TopologySpreadConstraints = corev1.TopologySpreadConstraintArray{corev1.TopologySpreadConstraintArgs{
		MaxSkew: pulumi.Int(1), TopologyKey: pulumi.String("kubernetes.io/hostname"), WhenUnsatisfiable: pulumi.String("ScheduleAnyway"), LabelSelector: selector,
	}}
	deployment := appsv1.DeploymentSpecArgs{
		Replicas: pulumi.Int(gateway.Replicas), Selector: selector,
		Strategy: objects.RollingUpdate(gateway.Replicas, 0),
		Template: corev1.PodTemplateSpecArgs{Metadata: metav1.ObjectMetaArgs{Labels: s.WithUsersLabels(objects.AppLabels(gatewayApp))}, Spec: spec},
	}
	if gateway.Expose != settings.InCluster {
		// The old pods stay until the load balancer's own health check has found the new ones.
		deployment.MinReadySeconds = pulumi.Int(10)
	}
	// The update waits for the rollout, so that a Service or a load balancer leads only to pods with the new settings.
	meta := s.DeploymentMeta(main.Ref, gatewayApp, pulumi.StringMap{"pulumi.com/timeoutSeconds": pulumi.String("600")})
	created, err := appsv1.NewDeployment(s.Ctx, gatewayApp, &appsv1.DeploymentArgs{Metadata: meta, Spec: deployment},
		s.Options, pulumi.DependsOn(append([]pulumi.Resource{rights, callers}, main.Ready...)))
	if err != nil {
		return nil, err
	}
	return created, disruptionBudget(s, main, gatewayApp, selector)
}

func gatewayContainer(s objects.Scope, image pulumi.StringInput) corev1.ContainerArgs {
	gateway := s.Plan.Gateway
	config := contract.Gateway{HoldSeconds: gateway.HoldSeconds, DrainSeconds: drainSeconds[gateway.Expose]}
	if gateway.IsPublic() {
		config.LoadBalancerCIDRs, config.AllowedCIDRs = googleFrontEnds, gateway.AllowedCIDRs
	}
	fromField := func(name, path string) corev1.EnvVarArgs {
		return corev1.EnvVarArgs{Name: pulumi.String(name), ValueFrom: corev1.EnvVarSourceArgs{FieldRef: corev1.ObjectFieldSelectorArgs{
			ApiVersion: pulumi.String("v1"), FieldPath: pulumi.String(path),
		}}}
	}
	return corev1.ContainerArgs{
		Name: pulumi.String(gatewayApp), Image: image, Args: pulumi.ToStringArray([]string{gatewayApp}),
		Env: corev1.EnvVarArray{
			corev1.EnvVarArgs{
				Name: pulumi.String(contract.GatewayVariable), Value: pulumi.String(objects.ToJSON(config)),
			},
			// Go then collects the bodies of large requests before they reach the container's limit.
			corev1.EnvVarArgs{Name: pulumi.String("GOMEMLIMIT"), Value: pulumi.String("768MiB")},
			fromField("POD_NAME", "metadata.name"), fromField("POD_NAMESPACE", "metadata.namespace"), fromField("POD_UID", "metadata.uid"),
		},
		Ports:           append(objects.ContainerPort("http", contract.GatewayPort), objects.ContainerPort("metrics", contract.GatewayMetricsPort)...),
		ReadinessProbe:  objects.EveryTwoSeconds(objects.HTTPProbe("/health", contract.GatewayPort, 5)),
		LivenessProbe:   objects.HTTPProbe("/health", contract.GatewayPort, 12),
		Resources:       objects.Resources(gateway.Requests, settings.Resources{MilliCPU: 2000, MemoryMiB: 1024}, 0),
		SecurityContext: objects.Unprivileged(),
	}
}
