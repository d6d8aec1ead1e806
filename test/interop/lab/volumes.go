package lab

import (
	"context"
	"maps"
	"path"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// mountedFiles returns what the Pod's containers see of its volumes, by path.
// They are read once: a later change of a Secret does not reach the Pod.
func (l *Lab) mountedFiles(ctx context.Context, pod *corev1.Pod) (map[string][]byte, error) {
	volumes := map[string]map[string][]byte{}
	for _, volume := range pod.Spec.Volumes {
		volumes[volume.Name] = map[string][]byte{}
		for _, source := range sourcesOf(volume) {
			files, err := l.project(ctx, pod, source)
			if err != nil {
				return nil, err
			}
			maps.Copy(volumes[volume.Name], files)
		}
	}
	files := map[string][]byte{}
	for _, container := range pod.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			for name, data := range volumes[mount.Name] {
				files[path.Join(mount.MountPath, name)] = data
			}
		}
	}
	return files, nil
}

// sourcesOf describes any volume as a projected one.
func sourcesOf(volume corev1.Volume) []corev1.VolumeProjection {
	switch {
	case volume.Projected != nil:
		return volume.Projected.Sources
	case volume.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: volume.Secret.SecretName}}}}
	case volume.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: volume.ConfigMap.LocalObjectReference}}}
	}
	return nil
}

func (l *Lab) project(ctx context.Context, pod *corev1.Pod, source corev1.VolumeProjection) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	switch {
	case source.Secret != nil:
		var secret corev1.Secret
		err = l.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.Secret.Name}, &secret)
		files = secret.Data
	case source.ConfigMap != nil:
		var configMap corev1.ConfigMap
		err = l.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.ConfigMap.Name}, &configMap)
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
	case source.DownwardAPI != nil:
		for _, item := range source.DownwardAPI.Items {
			files[item.Path] = []byte(fieldOf(pod, item.FieldRef))
		}
	case source.ServiceAccountToken != nil:
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
		err = l.Client.SubResource("token").Create(ctx, account, request)
		files[source.ServiceAccountToken.Path] = []byte(request.Status.Token)
	}
	return files, err
}
