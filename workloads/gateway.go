package workloads

import (
	"encoding/json"

	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

const gatewayApp = contract.GatewayName

// The gateway may face the internet, so it can change nothing but the Leases in which it reports.
var gatewayRules = []rule{
	{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: read},
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: read},
	{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{contract.AdaptersName}, Verbs: read},
	{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{contract.CallersName}, Verbs: read},
	{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"list", "watch", "create", "patch"}},
}

// How long it takes until nothing sends a stopping pod new connections. Google's load balancers are slower than a Service.
var drainSeconds = map[settings.Exposure]int{settings.InCluster: 5, settings.InVPC: 20, settings.Public: 90}

// gateway learns of the models from their Deployments, and of its callers from a Secret,
// so a change to either does not restart it.
func (b *builder) gateway() error {
	gateway := b.plan.Gateway
	if gateway == nil {
		return nil
	}
	account, err := corev1.NewServiceAccount(b.ctx, gatewayApp, &corev1.ServiceAccountArgs{Metadata: objectMeta(b.main.name, gatewayApp)}, b.options)
	if err != nil {
		return err
	}
	rights, err := b.grant(gatewayApp, b.main.name, gatewayApp, gatewayRules, rbacv1.SubjectArray{
		rbacv1.SubjectArgs{Kind: pulumi.String("ServiceAccount"), Namespace: b.main.name, Name: account.Metadata.Name().Elem()},
	})
	if err != nil {
		return err
	}
	callers, err := b.callersSecret()
	if err != nil {
		return err
	}
	selector := metav1.LabelSelectorArgs{MatchLabels: appLabels(gatewayApp)}
	spec := placedPodSpec(b.plan.CPU, b.main.pullSecret, b.gatewayContainer())
	spec.ServiceAccountName, spec.PriorityClassName = pulumi.String(gatewayApp), pulumi.String(servingClass)
	// It ends as soon as its last request has been answered.
	spec.TerminationGracePeriodSeconds = pulumi.Int(drainSeconds[gateway.Expose] + gateway.HoldSeconds + contract.LongestAnswerSeconds)
	spec.TopologySpreadConstraints = corev1.TopologySpreadConstraintArray{corev1.TopologySpreadConstraintArgs{
		MaxSkew: pulumi.Int(1), TopologyKey: pulumi.String("kubernetes.io/hostname"), WhenUnsatisfiable: pulumi.String("ScheduleAnyway"), LabelSelector: selector,
	}}
	deployment := appsv1.DeploymentSpecArgs{
		Replicas: pulumi.Int(gateway.Replicas), Selector: selector, Strategy: rollingUpdate(gateway.Replicas, 0),
		Template: corev1.PodTemplateSpecArgs{Metadata: metav1.ObjectMetaArgs{Labels: b.withUsersLabels(appLabels(gatewayApp))}, Spec: spec},
	}
	if gateway.Expose != settings.InCluster {
		// The old pods stay until the load balancer's own health check has found the new ones.
		deployment.MinReadySeconds = pulumi.Int(10)
	}
	// The update waits for the rollout, so that a Service or a load balancer leads only to pods with the new settings.
	meta := b.deploymentMeta(b.main.name, gatewayApp, pulumi.StringMap{"pulumi.com/timeoutSeconds": pulumi.String("600")})
	created, err := appsv1.NewDeployment(b.ctx, gatewayApp, &appsv1.DeploymentArgs{Metadata: meta, Spec: deployment},
		b.options, pulumi.DependsOn(append([]pulumi.Resource{rights, callers}, b.main.ready...)))
	if err != nil {
		return err
	}
	b.gatewayReady = []pulumi.Resource{created}
	b.offerMetrics(b.main.name, gatewayApp, "metrics")
	if err := b.disruptionBudget(gatewayApp, selector); err != nil {
		return err
	}
	if err := b.letLaunchersReviewTokens(); err != nil {
		return err
	}
	return b.exposeGateway()
}

func (b *builder) gatewayContainer() corev1.ContainerArgs {
	gateway := b.plan.Gateway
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
		Name: pulumi.String(gatewayApp), Image: b.OperatorImage, Args: pulumi.ToStringArray([]string{gatewayApp}),
		Env: corev1.EnvVarArray{
			corev1.EnvVarArgs{Name: pulumi.String(contract.GatewayVariable), Value: pulumi.String(toJSON(config))},
			// Go then collects the bodies of large requests before they reach the container's limit.
			corev1.EnvVarArgs{Name: pulumi.String("GOMEMLIMIT"), Value: pulumi.String("768MiB")},
			fromField("POD_NAME", "metadata.name"), fromField("POD_NAMESPACE", "metadata.namespace"), fromField("POD_UID", "metadata.uid"),
		},
		Ports:           append(containerPort("http", contract.GatewayPort), containerPort("metrics", contract.GatewayMetricsPort)...),
		ReadinessProbe:  everyTwoSeconds(httpProbe("/health", contract.GatewayPort, 5)),
		LivenessProbe:   httpProbe("/health", contract.GatewayPort, 12),
		Resources:       resources(gateway.Requests, settings.Resources{MilliCPU: 2000, MemoryMiB: 1024}, 0),
		SecurityContext: unprivileged(),
	}
}

// toJSON is for values made of strings and finite numbers, which always encode.
func toJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
