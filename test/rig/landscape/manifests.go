package landscape

import (
	"context"
	"fmt"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gardenboot/gardenboot/test/rig/landscape/actuator"
)

// The Secret from which the pools of [Shoot.Worker] take their user data. A
// change to it reaches the machines that are made after the next reconciliation.
const (
	UserDataSecret = "user-data"
	UserDataKey    = "userData"
)

const (
	region = "local"

	// userData takes the authorized key, with its newline.
	userData = `#!/bin/bash
set -eu
useradd --create-home --shell /bin/bash gardener
install -d -m 700 -o gardener -g gardener /home/gardener/.ssh
cat >/home/gardener/.ssh/authorized_keys <<'KEYS'
%sKEYS
chown gardener:gardener /home/gardener/.ssh/authorized_keys
echo 'gardener ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/gardener
chmod 440 /etc/sudoers.d/gardener
systemctl enable --now ssh
`
)

// Pool describes a pool for [Shoot.Worker].
type Pool struct {
	Name     string
	Machines int32
	// Zones share the machines; nil: one zone.
	Zones []string
}

// Worker returns a Worker for the shoot, and does not create it. It has no annotations.
func (s *Shoot) Worker(pools ...Pool) *extensionsv1alpha1.Worker {
	worker := &extensionsv1alpha1.Worker{
		TypeMeta:   metav1.TypeMeta{APIVersion: extensionsv1alpha1.SchemeGroupVersion.String(), Kind: extensionsv1alpha1.WorkerResource},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name},
		Spec: extensionsv1alpha1.WorkerSpec{
			DefaultSpec:                  extensionsv1alpha1.DefaultSpec{Type: Type},
			Region:                       region,
			SecretRef:                    corev1.SecretReference{Namespace: s.Namespace, Name: constants.SecretNameCloudProvider},
			InfrastructureProviderStatus: actuator.ProviderStatus(s.Cloud),
		},
	}
	for _, pool := range pools {
		if len(pool.Zones) == 0 {
			pool.Zones = []string{region + "-a"}
		}
		worker.Spec.Pools = append(worker.Spec.Pools, extensionsv1alpha1.WorkerPool{
			Name: pool.Name, Minimum: pool.Machines, Maximum: pool.Machines, Zones: pool.Zones,
			MaxSurge: intstr.FromInt32(1), MaxUnavailable: intstr.FromInt32(0),
			MachineType:         "small",
			MachineImage:        extensionsv1alpha1.MachineImage{Name: "sandbox", Version: "1.0.0"},
			NodeAgentSecretName: new("gardener-node-agent-" + pool.Name),
			UserDataSecretRef:   corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: UserDataSecret}, Key: UserDataKey},
		})
	}
	return worker
}

func (s *Shoot) createCompanions(ctx context.Context, bare bool) error {
	// machine-controller-manager lives in the namespace, so a bare shoot has that too.
	if err := s.landscape.create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}); err != nil || bare {
		return err
	}
	kind := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: gardencorev1beta1.SchemeGroupVersion.String(), Kind: name}
	}
	secret := func(name, key string, value []byte) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}, Data: map[string][]byte{key: value}}
	}
	cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
	cluster.Spec.CloudProfile = runtime.RawExtension{Object: &gardencorev1beta1.CloudProfile{
		TypeMeta: kind("CloudProfile"), ObjectMeta: metav1.ObjectMeta{Name: Type},
		Spec: gardencorev1beta1.CloudProfileSpec{Type: Type},
	}}
	cluster.Spec.Shoot = runtime.RawExtension{Object: &gardencorev1beta1.Shoot{
		TypeMeta: kind("Shoot"), ObjectMeta: metav1.ObjectMeta{Namespace: "garden-dev", Name: s.Name},
		Spec:   gardencorev1beta1.ShootSpec{Region: region, Provider: gardencorev1beta1.Provider{Type: Type}},
		Status: gardencorev1beta1.ShootStatus{TechnicalID: s.Namespace},
	}}
	return s.landscape.create(ctx,
		cluster,
		secret(constants.SecretNameCloudProvider, "account", []byte(s.Name)),
		secret(UserDataSecret, UserDataKey, fmt.Appendf(nil, userData, ssh.MarshalAuthorizedKey(s.Signer.PublicKey()))),
	)
}
