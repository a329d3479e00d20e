package objects

import (
	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
)

// After this long, kubectl rollout status gives up. It covers a new node, the image, and the LLM's half hour to start.
const progressDeadlineSeconds = 3600

// AppLabels selects the pods of one app.
func AppLabels(app string) pulumi.StringMap {
	return pulumi.StringMap{contract.AppLabel: pulumi.String(app)}
}

// Deploy runs the pod as a Deployment that listens on one port.
func (p *Pod) Deploy(port int, after ...pulumi.Resource) (pulumi.Resource, error) {
	s := p.scope
	p.Container.Ports = ContainerPort("http", port)
	labels := s.WithUsersLabels(AppLabels(p.app))
	labels[contract.ReservedLabel] = pulumi.String("true")
	annotations, class := SkipReadyWait(), ServingClass
	options := []pulumi.ResourceOption{s.Options, pulumi.DependsOn(p.main.Ready), pulumi.DependsOn(after)}
	if p.Served != nil {
		class = ModelClass
		labels[contract.ModelLabel], annotations[contract.ModelAnnotation] = pulumi.String("true"), p.Served
	}
	if p.workload.MaxReplicas > 0 {
		// The operator sets the replicas. A paused stack has no MaxReplicas, and so sets them to 0 itself.
		options = append(options, pulumi.IgnoreChanges([]string{"spec.replicas"}))
	}

	return appsv1.NewDeployment(s.Ctx, p.app, &appsv1.DeploymentArgs{
		Metadata: s.DeploymentMeta(p.main.Ref, p.app, annotations),
		Spec:     p.DeploymentSpec(class, p.workload.Replicas, AppLabels(p.app), labels, rollout(p)),
	}, options...)
}

// DeploymentSpec is the spec of a Deployment of the pod.
func (p *Pod) DeploymentSpec(
	class string, replicas int, selector, podLabels pulumi.StringMap, strategy appsv1.DeploymentStrategyArgs,
) appsv1.DeploymentSpecArgs {
	template := metav1.ObjectMetaArgs{Labels: podLabels}
	if len(p.Annotations) > 0 {
		template.Annotations = p.Annotations
	}
	return appsv1.DeploymentSpecArgs{
		Replicas:                pulumi.Int(replicas),
		Selector:                metav1.LabelSelectorArgs{MatchLabels: selector},
		Strategy:                strategy,
		ProgressDeadlineSeconds: pulumi.Int(progressDeadlineSeconds),
		Template:                corev1.PodTemplateSpecArgs{Metadata: template, Spec: p.Spec(class)},
	}
}

// DeploymentMeta names a Deployment, and gives it the config's labels.
func (s Scope) DeploymentMeta(
	namespace pulumi.StringPtrInput, app string, annotations pulumi.StringMap,
) metav1.ObjectMetaArgs {
	meta := Meta(namespace, app)
	meta.Annotations = OverridingHandEdits(annotations)
	// An admission policy that wants labels on pods often wants them on their Deployment too.
	if len(s.Plan.Labels) > 0 {
		meta.Labels = pulumi.ToStringMap(s.Plan.Labels)
	}
	return meta
}

// rollout never adds a GPU pod before it has removed one: with every GPU in use, the new pod would wait for ever.
// A model behind the gateway is the exception, since the operator then stops an old replica for it.
func rollout(p *Pod) appsv1.DeploymentStrategyArgs {
	if p.Served != nil {
		return RollingUpdate(1, 0)
	}
	if p.workload.ReplaceAtOnce {
		return appsv1.DeploymentStrategyArgs{Type: pulumi.String("Recreate")}
	}
	if p.workload.GPUs > 0 {
		return RollingUpdate(0, 1)
	}
	return RollingUpdate(1, 0)
}

// RollingUpdate replaces pods with at most that many extra, and that many missing.
func RollingUpdate(surge, unavailable int) appsv1.DeploymentStrategyArgs {
	return appsv1.DeploymentStrategyArgs{
		Type:          pulumi.String("RollingUpdate"),
		RollingUpdate: appsv1.RollingUpdateDeploymentArgs{MaxSurge: pulumi.Int(surge), MaxUnavailable: pulumi.Int(unavailable)},
	}
}

// ContainerPort lists one named port.
func ContainerPort(name string, port int) corev1.ContainerPortArray {
	return corev1.ContainerPortArray{corev1.ContainerPortArgs{Name: pulumi.String(name), ContainerPort: pulumi.Int(port)}}
}

// HTTPProbe fails once that many tries in a row have failed. The tries are ten seconds apart.
func HTTPProbe(path string, port, tries int) corev1.ProbeArgs {
	return corev1.ProbeArgs{
		HttpGet:          corev1.HTTPGetActionArgs{Path: pulumi.String(path), Port: pulumi.Int(port)},
		PeriodSeconds:    pulumi.Int(10),
		TimeoutSeconds:   pulumi.Int(5),
		FailureThreshold: pulumi.Int(tries),
	}
}

// EveryTwoSeconds puts a probe's tries two seconds apart.
func EveryTwoSeconds(probe corev1.ProbeArgs) corev1.ProbeArgs {
	probe.PeriodSeconds = pulumi.Int(2)
	return probe
}
