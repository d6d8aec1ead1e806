package bootstraptest

import (
	"cmp"
	"fmt"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func defaultWorker(provider Provider, machines int) *extensionsv1alpha1.Worker {
	const namespace = "shoot--garden--root"
	return &extensionsv1alpha1.Worker{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "root"},
		Spec: extensionsv1alpha1.WorkerSpec{
			DefaultSpec:                  extensionsv1alpha1.DefaultSpec{Type: string(provider)},
			Region:                       "region-1",
			SecretRef:                    corev1.SecretReference{Namespace: namespace, Name: constants.SecretNameCloudProvider},
			InfrastructureProviderStatus: providerStatus(provider, "InfrastructureStatus"),
			Pools: []extensionsv1alpha1.WorkerPool{{
				Name: "control-plane", MachineType: "medium", Zones: []string{"zone-a"},
				Minimum: int32(machines), Maximum: int32(machines), MaxSurge: intstr.FromInt32(1),
				MachineImage:        extensionsv1alpha1.MachineImage{Name: "gardenlinux", Version: "1.0.0"},
				Volume:              &extensionsv1alpha1.Volume{Size: "50Gi"},
				NodeTemplate:        &extensionsv1alpha1.NodeTemplate{Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "gpu": {}, "memory": resource.MustParse("8Gi")}},
				NodeAgentSecretName: new("node-agent"),
				UserDataSecretRef:   corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "user-data"}, Key: "cloud_config"},
			}},
		},
	}
}

func providerStatus(provider Provider, kind string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q}`, provider+".provider.extensions.gardener.cloud/v1alpha1", kind)}
}

// seed returns what the cluster holds at the start. An object may be in it twice.
func seed(o Options, key ssh.PublicKey) []client.Object {
	named := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	objects := []client.Object{
		&corev1.Namespace{ObjectMeta: named("", metav1.NamespaceDefault)},
		&corev1.Namespace{ObjectMeta: named("", metav1.NamespaceSystem)},
	}
	if o.Bare {
		return objects
	}

	w := o.Worker
	embedded := func(kind, name string) runtime.RawExtension {
		return runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion":"core.gardener.cloud/v1beta1","kind":%q,"metadata":{"name":%q}}`, kind, name)}
	}
	credentials := named(cmp.Or(w.Spec.SecretRef.Namespace, w.Namespace), cmp.Or(w.Spec.SecretRef.Name, constants.SecretNameCloudProvider))
	objects = append(objects,
		&corev1.Namespace{ObjectMeta: named("", w.Namespace)},
		&corev1.Namespace{ObjectMeta: named("", credentials.Namespace)},
		&corev1.Secret{ObjectMeta: credentials},
		&appsv1.Deployment{ObjectMeta: named(w.Namespace, constants.DeploymentNameMachineControllerManager), Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}},
		&extensionsv1alpha1.Cluster{
			ObjectMeta: named("", w.Namespace),
			Spec:       extensionsv1alpha1.ClusterSpec{Shoot: embedded("Shoot", w.Name), CloudProfile: embedded("CloudProfile", string(o.Provider))},
		})

	userData := map[string]*corev1.Secret{}
	for _, pool := range w.Spec.Pools {
		ref := pool.UserDataSecretRef
		if ref.Name == "" {
			continue
		}
		if userData[ref.Name] == nil {
			userData[ref.Name] = &corev1.Secret{ObjectMeta: named(w.Namespace, ref.Name), Data: map[string][]byte{}}
			objects = append(objects, userData[ref.Name])
		}
		userData[ref.Name].Data[ref.Key] = append([]byte("#!/bin/sh\n# authorized: "), ssh.MarshalAuthorizedKey(key)...)
	}
	return objects
}
