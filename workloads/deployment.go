package workloads

import (
	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	policyv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/policy/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
)

// After this long, kubectl rollout status gives up. It covers a new node, the image, and the LLM's half hour to start.
const progressDeadlineSeconds = 3600

func appLabels(app string) pulumi.StringMap {
	return pulumi.StringMap{contract.AppLabel: pulumi.String(app)}
}

// deploy runs a pod as a Deployment that listens on one port.
func (b *builder) deploy(p *pod, port int) error {
	p.container.Ports = containerPort("http", port)
	labels := b.withUsersLabels(appLabels(p.app))
	labels[contract.ReservedLabel] = pulumi.String("true")
	annotations, options := skipReadyWait(), []pulumi.ResourceOption{b.options, pulumi.DependsOn(b.main.ready)}
	class := servingClass
	if p.served != nil {
		class = modelClass
		labels[contract.ModelLabel], annotations[contract.ModelAnnotation] = pulumi.String("true"), p.served
		// The gateway must be there to hold the model's requests before its pods are replaced.
		options = append(options, pulumi.DependsOn(b.gatewayReady))
	}
	if p.workload.MaxReplicas > 0 {
		// The operator sets the replicas. A paused stack has no MaxReplicas, and so sets them to 0 itself.
		options = append(options, pulumi.IgnoreChanges([]string{"spec.replicas"}))
	}

	deployment, err := appsv1.NewDeployment(b.ctx, p.app, &appsv1.DeploymentArgs{
		Metadata: b.deploymentMeta(b.main.name, p.app, annotations),
		Spec:     b.deploymentSpec(p, class, p.workload.Replicas, appLabels(p.app), labels, rollout(p)),
	}, options...)
	b.gpuUsers = append(b.gpuUsers, deployment)
	return err
}

// disruptionBudget lets a node upgrade take one of the pods at a time. It never blocks a single replica, or one that is not ready.
func (b *builder) disruptionBudget(name string, pods metav1.LabelSelectorArgs) error {
	_, err := policyv1.NewPodDisruptionBudget(b.ctx, name, &policyv1.PodDisruptionBudgetArgs{
		Metadata: objectMeta(b.main.name, name),
		Spec:     policyv1.PodDisruptionBudgetSpecArgs{Selector: pods, MaxUnavailable: pulumi.Int(1), UnhealthyPodEvictionPolicy: pulumi.String("AlwaysAllow")},
	}, b.options)
	return err
}

func (b *builder) deploymentSpec(p *pod, class string, replicas int, selector, podLabels pulumi.StringMap, strategy appsv1.DeploymentStrategyArgs) appsv1.DeploymentSpecArgs {
	template := metav1.ObjectMetaArgs{Labels: podLabels}
	if len(p.annotations) > 0 {
		template.Annotations = p.annotations
	}
	return appsv1.DeploymentSpecArgs{
		Replicas:                pulumi.Int(replicas),
		Selector:                metav1.LabelSelectorArgs{MatchLabels: selector},
		Strategy:                strategy,
		ProgressDeadlineSeconds: pulumi.Int(progressDeadlineSeconds),
		Template:                corev1.PodTemplateSpecArgs{Metadata: template, Spec: b.podSpec(p, class)},
	}
}

func (b *builder) deploymentMeta(namespace pulumi.StringPtrInput, app string, annotations pulumi.StringMap) metav1.ObjectMetaArgs {
	meta := objectMeta(namespace, app)
	meta.Annotations = overridingHandEdits(annotations)
	// An admission policy that wants labels on pods often wants them on their Deployment too.
	if len(b.plan.Labels) > 0 {
		meta.Labels = pulumi.ToStringMap(b.plan.Labels)
	}
	return meta
}

func (b *builder) offerMetrics(namespace pulumi.StringPtrOutput, app, port string) {
	b.layer.MetricsPorts = append(b.layer.MetricsPorts, MetricsPort{App: app, Namespace: namespace, Selector: appLabels(app), Port: port})
}

// rollout never adds a GPU pod before it has removed one: with every GPU in use, the new pod would wait for ever.
// A model behind the gateway is the exception, since the operator then stops an old replica for it.
func rollout(p *pod) appsv1.DeploymentStrategyArgs {
	if p.served != nil {
		return rollingUpdate(1, 0)
	}
	if p.workload.ReplaceAtOnce {
		return appsv1.DeploymentStrategyArgs{Type: pulumi.String("Recreate")}
	}
	if p.workload.GPUs > 0 {
		return rollingUpdate(0, 1)
	}
	return rollingUpdate(1, 0)
}

func rollingUpdate(surge, unavailable int) appsv1.DeploymentStrategyArgs {
	return appsv1.DeploymentStrategyArgs{
		Type:          pulumi.String("RollingUpdate"),
		RollingUpdate: appsv1.RollingUpdateDeploymentArgs{MaxSurge: pulumi.Int(surge), MaxUnavailable: pulumi.Int(unavailable)},
	}
}

func containerPort(name string, port int) corev1.ContainerPortArray {
	return corev1.ContainerPortArray{corev1.ContainerPortArgs{Name: pulumi.String(name), ContainerPort: pulumi.Int(port)}}
}

// httpProbe fails once that many tries in a row have failed. The tries are ten seconds apart.
func httpProbe(path string, port, tries int) corev1.ProbeArgs {
	return corev1.ProbeArgs{
		HttpGet:          corev1.HTTPGetActionArgs{Path: pulumi.String(path), Port: pulumi.Int(port)},
		PeriodSeconds:    pulumi.Int(10),
		TimeoutSeconds:   pulumi.Int(5),
		FailureThreshold: pulumi.Int(tries),
	}
}

func everyTwoSeconds(probe corev1.ProbeArgs) corev1.ProbeArgs {
	probe.PeriodSeconds = pulumi.Int(2)
	return probe
}

// serviceSpec forwards port 80 to an app's port.
func serviceSpec(app string, port int) corev1.ServiceSpecArgs {
	return corev1.ServiceSpecArgs{
		Type:     pulumi.String("ClusterIP"),
		Selector: appLabels(app),
		Ports:    corev1.ServicePortArray{corev1.ServicePortArgs{Name: pulumi.String("http"), Port: pulumi.Int(80), TargetPort: pulumi.Int(port)}},
	}
}
