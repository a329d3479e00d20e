package simulator

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Load balancers get addresses that are reserved for documentation, where nothing answers.
const (
	internalAddresses = "192.0.2."
	publicAddresses   = "203.0.113."
)

func (s *simulator) assignAddresses(ctx context.Context, services []*corev1.Service) error {
	taken := map[string]bool{}
	for _, service := range services {
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			taken[ingress.IP] = true
		}
	}
	for _, service := range services {
		prefix, current := publicAddresses, service.Status.LoadBalancer.Ingress
		if strings.EqualFold(service.Annotations["networking.gke.io/load-balancer-type"], "Internal") {
			prefix = internalAddresses
		}
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(current) > 0 && strings.HasPrefix(current[0].IP, prefix) {
			continue
		}
		address := prefix + "1"
		for i := 2; taken[address]; i++ {
			address = fmt.Sprint(prefix, i)
		}
		taken[address] = true
		service = service.DeepCopy()
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
		if _, err := s.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// provisionVolumes makes a volume for a claim of any storage class. The real controller binds it.
func (s *simulator) provisionVolumes(ctx context.Context, claims []*corev1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		class := claim.Spec.StorageClassName
		if claim.Spec.VolumeName != "" || class != nil && *class == "" {
			continue
		}
		volume := &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID)},
			Spec: corev1.PersistentVolumeSpec{
				AccessModes: claim.Spec.AccessModes,
				Capacity:    claim.Spec.Resources.Requests,
				ClaimRef:    &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{
					CSI: &corev1.CSIPersistentVolumeSource{Driver: "stand-in.sandbox.myorg.example.com", VolumeHandle: string(claim.UID)},
				},
			},
		}
		if class != nil {
			volume.Spec.StorageClassName = *class
		}
		_, err := s.client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
