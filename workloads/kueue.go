package workloads

import (
	admissionv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/admissionregistration/v1"
	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/addons/kueue"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// kueue installs Kueue in the operator's namespace, unless the cluster has one.
func (b *builder) kueue(operator pulumi.Resource) error {
	if b.plan.Kueue == nil {
		return nil
	}
	install := b.plan.Kueue.Image != ""
	needs, err := kueue.Register(b.ctx, install, operator, b.options)
	if err != nil {
		return err
	} else if !install {
		return b.queueRule()
	}
	const app, configDir = contract.KueueName, "/etc/kueue"
	p := &pod{}
	p.mount("config", configDir, corev1.VolumeArgs{ConfigMap: corev1.ConfigMapVolumeSourceArgs{Name: pulumi.String(kueue.ConfigMap)}})
	p.mount("certs", kueue.CertDir, corev1.VolumeArgs{Secret: corev1.SecretVolumeSourceArgs{SecretName: pulumi.String(kueue.CertSecret)}})
	spec := placedPodSpec(b.plan.CPU, b.operatorPullSecret, corev1.ContainerArgs{
		Name:            pulumi.String(app),
		Image:           layer.SecretIf(b.plan.Tuning.HoldsSecret, pulumi.String(b.plan.Kueue.Image)),
		Args:            pulumi.ToStringArray([]string{"--config=" + configDir + "/" + kueue.ConfigFile}),
		VolumeMounts:    p.mounts,
		ReadinessProbe:  everyTwoSeconds(httpProbe("/readyz", kueue.HealthPort, 3)),
		LivenessProbe:   httpProbe("/healthz", kueue.HealthPort, 6),
		Resources:       resources(settings.KueueRequests, settings.Resources{MilliCPU: 2000, MemoryMiB: 1024}, 0),
		SecurityContext: unprivileged(),
	})
	spec.ServiceAccountName, spec.PriorityClassName, spec.Volumes = pulumi.String(app), pulumi.String(operatorClass), p.volumes
	const startSeconds = 1200
	_, err = appsv1.NewDeployment(b.ctx, app, &appsv1.DeploymentArgs{
		Metadata: b.deploymentMeta(pulumi.String(settings.OperatorNamespace), app, pulumi.StringMap{"pulumi.com/timeoutSeconds": pulumi.Sprintf("%d", startSeconds)}),
		Spec: appsv1.DeploymentSpecArgs{
			Replicas:                pulumi.Int(1),
			Selector:                metav1.LabelSelectorArgs{MatchLabels: appLabels(app)},
			ProgressDeadlineSeconds: pulumi.Int(startSeconds),
			Template: corev1.PodTemplateSpecArgs{Spec: spec, Metadata: metav1.ObjectMetaArgs{
				Labels: b.withUsersLabels(appLabels(app)), Annotations: pulumi.StringMap{"myorg.example.com/config-digest": pulumi.String(kueue.Digest())},
			}},
		},
	}, b.options, pulumi.DependsOn(needs))
	return err
}

// queueRule keeps a plain Job from jumping the line where the cluster's own Kueue would not put it there.
func (b *builder) queueRule() error {
	return b.enforce("job-queue", "job-queue", tenantLabel, admissionv1.ValidatingAdmissionPolicySpecArgs{
		MatchConstraints: matching(newJobs),
		Variables: admissionv1.VariableArray{
			variable("pod", `object.spec.template.spec`),
			variable("hasGPU", podHasGPU),
		},
		Validations: admissionv1.ValidationArray{validation(`!variables.hasGPU || object.metadata.?labels[?'`+contract.QueueLabel+`'].hasValue()`,
			`'a Job with GPUs must wait in the queue of its team; give it the label `+contract.QueueLabel+`: `+contract.NamedQueue+`'`)},
	})
}
