package objects

import (
	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// PlacedPodSpec is the one place where a pod gets its pool's selector, tolerations and runtime class.
func PlacedPodSpec(
	placement settings.Placement, pullSecret pulumi.StringInput, container corev1.ContainerArgs,
) corev1.PodSpecArgs {
	spec := corev1.PodSpecArgs{
		Containers:      corev1.ContainerArray{container},
		SecurityContext: corev1.PodSecurityContextArgs{SeccompProfile: corev1.SeccompProfileArgs{Type: pulumi.String("RuntimeDefault")}},
		// Kubernetes would otherwise set variables for each Service, and one such as VLLM_PORT would confuse the program in the pod.
		EnableServiceLinks: pulumi.Bool(false),
	}
	if len(placement.NodeSelector) > 0 {
		spec.NodeSelector = pulumi.ToStringMap(placement.NodeSelector)
	}
	var tolerations corev1.TolerationArray
	for _, t := range TolerationsOf(placement) {
		tolerations = append(tolerations, corev1.TolerationArgs{Key: pulumi.String(t.Key), Operator: pulumi.String(t.Operator), Effect: pulumi.String(t.Effect)})
	}
	if tolerations != nil {
		spec.Tolerations = tolerations
	}
	if placement.RuntimeClass != "" {
		spec.RuntimeClassName = pulumi.String(placement.RuntimeClass)
	}
	if pullSecret != nil {
		spec.ImagePullSecrets = corev1.LocalObjectReferenceArray{corev1.LocalObjectReferenceArgs{Name: pullSecret}}
	}
	return spec
}

// TolerationsOf lists the tolerations that a pod needs in order to run in a pool.
func TolerationsOf(placement settings.Placement) []contract.Toleration {
	var tolerations []contract.Toleration
	for _, key := range placement.ToleratedTaints {
		tolerations = append(tolerations, contract.Toleration{Key: key, Operator: "Exists", Effect: "NoSchedule"})
	}
	return tolerations
}
