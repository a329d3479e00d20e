package simulator

import (
	"context"
	_ "embed"
	"errors"
	"time"

	admission "k8s.io/api/admissionregistration/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

//go:embed sidecar.yaml
var sidecarPolicy []byte

// InstallFUSESidecar returns once a new cluster's pods get the GCS FUSE sidecar when they ask for it.
func InstallFUSESidecar(ctx context.Context, client kubernetes.Interface) error {
	var policy admission.MutatingAdmissionPolicy
	if err := yaml.UnmarshalStrict(sidecarPolicy, &policy); err != nil {
		return err
	}
	binding := &admission.MutatingAdmissionPolicyBinding{ObjectMeta: policy.ObjectMeta}
	binding.Spec.PolicyName = policy.Name
	api := client.AdmissionregistrationV1beta1()
	_, policyErr := api.MutatingAdmissionPolicies().Create(ctx, &policy, metav1.CreateOptions{})
	_, bindingErr := api.MutatingAdmissionPolicyBindings().Create(ctx, binding, metav1.CreateOptions{})
	if err := errors.Join(policyErr, bindingErr); err != nil {
		return err
	}
	// The API server takes up a new policy within a second or so.
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var pod *corev1.Pod
		pod, last = admitted(ctx, client, map[string]string{"gke-gcsfuse/volumes": "true"})
		return last == nil && len(pod.Spec.InitContainers) > 0, nil
	})
	return errors.Join(err, last)
}

// admitted returns a pod with these annotations as the API server would store it.
func admitted(ctx context.Context, client kubernetes.Interface, annotations map[string]string, initContainers ...corev1.Container) (*corev1.Pod, error) {
	return client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe", Annotations: annotations},
		Spec:       corev1.PodSpec{InitContainers: initContainers, Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}
