package simulator

import (
	"context"
	_ "embed"

	admission "k8s.io/api/admissionregistration/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/controlplane"
)

//go:embed sidecar.yaml
var sidecarPolicy []byte

// InstallFUSESidecar returns once a new cluster's pods get the GCS FUSE sidecar when they ask for it.
func InstallFUSESidecar(ctx context.Context, plane *controlplane.Plane) error {
	var policy admission.MutatingAdmissionPolicy
	if err := yaml.UnmarshalStrict(sidecarPolicy, &policy); err != nil {
		return err
	}
	probe := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Annotations: map[string]string{"gke-gcsfuse/volumes": "true"}}
	return plane.MutateNewPods(ctx, policy.Name, policy.Spec, probe, func(pod *corev1.Pod) bool { return len(pod.Spec.InitContainers) > 0 })
}
