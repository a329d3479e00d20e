package kubelet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// files maps paths in a volume to their contents.
type files = map[string][]byte

// makeVolumes returns the folder of each of the pod's volumes, by name.
func (w *podWorker) makeVolumes(ctx context.Context) (map[string]Mount, error) {
	volumes := map[string]Mount{}
	for _, volume := range w.pod.Spec.Volumes {
		mount, err := w.makeVolume(ctx, volume)
		if err != nil {
			return nil, fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err)
		}
		volumes[volume.Name] = mount
	}
	return volumes, nil
}

func (w *podWorker) makeVolume(ctx context.Context, volume corev1.Volume) (Mount, error) {
	dir := filepath.Join(w.Plane.PodDir(w.pod), "volumes", volume.Name)
	var sources []corev1.VolumeProjection
	switch {
	case volume.EmptyDir != nil:
		return Mount{Source: dir}, os.MkdirAll(dir, 0o777)
	case volume.PersistentVolumeClaim != nil:
		dir, err := w.claimDir(ctx, volume.PersistentVolumeClaim.ClaimName)
		return Mount{Source: dir, ReadOnly: volume.PersistentVolumeClaim.ReadOnly}, err
	case volume.ConfigMap != nil:
		from := volume.ConfigMap
		sources = append(sources, corev1.VolumeProjection{
			ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: from.LocalObjectReference, Items: from.Items, Optional: from.Optional},
		})
	case volume.Secret != nil:
		from := volume.Secret
		sources = append(sources, corev1.VolumeProjection{
			Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: from.SecretName}, Items: from.Items, Optional: from.Optional},
		})
	case volume.DownwardAPI != nil:
		sources = append(sources, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}})
	case volume.Projected != nil:
		sources = volume.Projected.Sources
	default:
		return Mount{}, errors.New("the sandbox does not have this kind of volume")
	}
	all := files{}
	for _, source := range sources {
		projected, err := w.project(ctx, source)
		if err != nil {
			return Mount{}, err
		}
		maps.Copy(all, projected)
	}
	return Mount{Source: dir, ReadOnly: true}, writeProjected(dir, all)
}

func (w *podWorker) claimDir(ctx context.Context, name string) (string, error) {
	core := w.Plane.Client.CoreV1()
	claim, err := core.PersistentVolumeClaims(w.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	volume, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	// On GKE the driver works through a sidecar, which only this annotation brings.
	if csi := volume.Spec.CSI; csi != nil && csi.Driver == "gcsfuse.csi.storage.gke.io" && w.pod.Annotations["gke-gcsfuse/volumes"] != "true" {
		return "", errors.New(`failed to find the sidecar container in Pod spec: a bucket needs the annotation gke-gcsfuse/volumes: "true"`)
	}
	dir := w.VolumeDir(volume)
	return dir, os.MkdirAll(dir, 0o777)
}

func (w *podWorker) project(ctx context.Context, source corev1.VolumeProjection) (projected files, err error) {
	switch {
	case source.ConfigMap != nil:
		projected, err = w.configMap(ctx, source.ConfigMap.Name, source.ConfigMap.Optional)
		return chooseItems(projected, source.ConfigMap.Items), err
	case source.Secret != nil:
		projected, err = w.secret(ctx, source.Secret.Name, source.Secret.Optional)
		return chooseItems(projected, source.Secret.Items), err
	case source.DownwardAPI != nil:
		projected = files{}
		for _, item := range source.DownwardAPI.Items {
			value, fieldErr := w.field(item.FieldRef)
			projected[item.Path], err = []byte(value), errors.Join(err, fieldErr)
		}
		return projected, err
	case source.ServiceAccountToken != nil:
		token, err := w.token(ctx, source.ServiceAccountToken.Audience)
		return files{source.ServiceAccountToken.Path: []byte(token)}, err
	}
	return nil, errors.New("the sandbox does not have this kind of projection")
}

func chooseItems(all files, items []corev1.KeyToPath) files {
	if len(items) == 0 {
		return all
	}
	chosen := files{}
	for _, item := range items {
		if contents, found := all[item.Key]; found {
			chosen[item.Path] = contents
		}
	}
	return chosen
}

// token gets the pod's ServiceAccount token. It is never renewed, so it is made to last a year, or until the pod is deleted.
func (w *podWorker) token(ctx context.Context, audience string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(365 * 24 * 3600)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: w.pod.Name, UID: w.pod.UID},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	issued, err := w.Plane.Client.CoreV1().ServiceAccounts(w.pod.Namespace).CreateToken(ctx, w.pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	return issued.Status.Token, err
}

func (w *podWorker) configMap(ctx context.Context, name string, optional *bool) (files, error) {
	stored, err := w.Plane.Client.CoreV1().ConfigMaps(w.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	all := files{}
	maps.Copy(all, stored.BinaryData)
	for key, text := range stored.Data {
		all[key] = []byte(text)
	}
	return all, unlessOptional(err, optional)
}

func (w *podWorker) secret(ctx context.Context, name string, optional *bool) (files, error) {
	stored, err := w.Plane.Client.CoreV1().Secrets(w.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	return stored.Data, unlessOptional(err, optional)
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && firstSet(optional) {
		return nil
	}
	return err
}

// writeProjected lays files out as a kubelet does, as links into a hidden folder. So a program that walks
// the volume meets each file more than once, just as it would on a real node.
func writeProjected(dir string, all files) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, hidden), 0o755), os.Symlink(hidden, filepath.Join(dir, current))); err != nil {
		return err
	}
	return addProjected(dir, all)
}

const hidden, current = "..2000_01_01_00_00_00.0", "..data"

// refreshSecrets shows a pod the changes to the Secrets that it mounts, until ctx ends. Kueue waits for its own certificate to come that way.
func (w *podWorker) refreshSecrets(ctx context.Context) {
	shown := map[string]files{}
	for slices.ContainsFunc(w.pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Secret != nil }) && sleep(ctx, 3*time.Second) {
		for _, volume := range w.pod.Spec.Volumes {
			if volume.Secret == nil {
				continue
			}
			all, err := w.secret(ctx, volume.Secret.SecretName, volume.Secret.Optional)
			// After a failure, the next round tries again.
			if err == nil && !maps.EqualFunc(all, shown[volume.Name], bytes.Equal) && addProjected(w.volumes[volume.Name].Source, chooseItems(all, volume.Secret.Items)) == nil {
				shown[volume.Name] = all
			}
		}
	}
}

func addProjected(dir string, all files) error {
	for path, contents := range all {
		file := filepath.Join(dir, hidden, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file+".new", contents, 0o644), os.Rename(file+".new", file)); err != nil {
			return err
		}
		top, _, _ := strings.Cut(path, "/")
		if err := os.Symlink(filepath.Join(current, top), filepath.Join(dir, top)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}
