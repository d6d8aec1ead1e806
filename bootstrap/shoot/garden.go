package shoot

import (
	"context"
	"errors"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/internal/await"
)

// garden returns a client that serves the directory from memory. Gardener's
// code expects a garden cluster, and there is none yet.
func (s *source) garden(ctx context.Context) (client.Client, error) {
	objects := []client.Object{s.Shoot.DeepCopy()}
	for _, e := range s.extensions {
		objects = append(objects, e.registration.DeepCopy(), e.deployment.DeepCopy(), s.installationOf(e))
	}
	for _, configMap := range s.ConfigMaps {
		objects = append(objects, configMap.DeepCopy())
	}
	for _, secret := range s.Secrets {
		objects = append(objects, asStored(secret))
	}
	garden := fake.NewClientBuilder().WithScheme(kubernetes.GardenScheme).WithStatusSubresource(&gardencorev1beta1.ControllerInstallation{}).Build()
	for _, obj := range objects {
		obj.SetResourceVersion("") // a manifest that was saved from a cluster has one
		if err := garden.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil {
			return nil, await.Explain("read", obj, err)
		}
	}
	return garden, nil
}

// asStored moves stringData to data, as an API server does.
func asStored(secret *corev1.Secret) *corev1.Secret {
	stored := secret.DeepCopy()
	if stored.Data == nil {
		stored.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		stored.Data[key] = []byte(value)
	}
	stored.StringData = nil
	return stored
}

var errWorkloadIdentity = errors.New("the credentials are a WorkloadIdentity, whose tokens only a running Gardener issues: use a Secret")

// credentials returns the Secret for the cloud.
func (s *source) credentials(ctx context.Context, garden client.Reader) (*corev1.Secret, error) {
	secret := new(corev1.Secret)
	switch {
	case s.Shoot.Spec.CredentialsBindingName == nil && s.SecretBinding != nil:
		secret.Namespace, secret.Name = s.SecretBinding.SecretRef.Namespace, s.SecretBinding.SecretRef.Name
	case s.CredentialsBinding == nil:
		return nil, errors.New("the Shoot's CredentialsBinding is not among the manifests")
	case s.CredentialsBinding.CredentialsRef.Kind == "WorkloadIdentity":
		return nil, errWorkloadIdentity
	default:
		secret.Namespace, secret.Name = s.CredentialsBinding.CredentialsRef.Namespace, s.CredentialsBinding.CredentialsRef.Name
	}
	if err := garden.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return nil, fmt.Errorf("the Shoot's credentials, %s, are not among the manifests", await.Name(secret))
	}
	return secret, nil
}
