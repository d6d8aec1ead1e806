package lab

import (
	"context"
	"errors"
	"sync"

	"github.com/Masterminds/semver/v3"
	"github.com/gardener/gardener/imagevector"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	gardener "github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	"github.com/gardener/gardener/pkg/component/extensions/worker"
	"github.com/gardener/gardener/pkg/component/nodemanagement/machinecontrollermanager"
	imageutils "github.com/gardener/gardener/pkg/utils/imagevector"
	secretsfake "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

// restoredLabel marks the Nodes of the restored cluster.
const restoredLabel = "lab.test/restored"

func (r *restoration) deployMachineControllerManager(ctx context.Context) error {
	const name = constants.DeploymentNameMachineControllerManager
	// Its token and its rights to the Nodes come from the new cluster's resource manager, which the lab lacks.
	rights := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "restored-" + name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name}},
	}
	if err := r.client.Create(ctx, rights); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	// It has no replica until the extension restores the Worker.
	component := machinecontrollermanager.New(r.client, metav1.NamespaceSystem, nil, machinecontrollermanager.Values{Image: name, SelfHostedShoot: true})
	if err := component.Deploy(ctx); err != nil {
		return err
	}
	withToken := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"template": {"spec": {"automountServiceAccountToken": true}}}}`))
	return r.client.Patch(ctx, &appsv1.Deployment{ObjectMeta: inKubeSystem(name)}, withToken)
}

// restoreWorker has all pools, so the cloud gets the Shoot's other machines too.
func (r *restoration) restoreWorker(ctx context.Context) error {
	configs, err := r.operatingSystemConfigs(ctx)
	if err != nil {
		return err
	}
	// The machines that are made from here on do nothing.
	userData := &corev1.Secret{
		ObjectMeta: inKubeSystem("user-data"), StringData: map[string]string{extensionsv1alpha1.OperatingSystemConfigSecretDataKey: "#!/bin/sh\n"},
	}
	if err := r.client.Create(ctx, userData); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, pool := range configs {
		pool.Init.SecretName = &userData.Name
	}
	spec := r.Shoot.Spec
	component := worker.New(logr.Discard(), r.client, &worker.Values{
		Namespace: metav1.NamespaceSystem, Name: r.Shoot.Name, Type: spec.Provider.Type, Region: spec.Region, Workers: spec.Provider.Workers,
		KubernetesVersion: semver.MustParse(spec.Kubernetes.Version), KubeletConfig: spec.Kubernetes.Kubelet,
		MachineTypes: r.CloudProfile.Spec.MachineTypes, NodeLocalDNSEnabled: helper.IsNodeLocalDNSEnabled(spec.SystemComponents),
		SSHPublicKey: r.sshPublicKey, InfrastructureProviderStatus: r.infrastructureStatus, WorkerPoolNameToOperatingSystemConfigsMap: configs,
	}, restoreInterval, restoreTimeout, restoreTimeout)

	ctx, cancel := context.WithCancel(ctx)
	var kubelets sync.WaitGroup
	defer kubelets.Wait()
	defer cancel()
	kubelets.Go(func() { wait.UntilWithContext(ctx, r.registerNodes, restoreInterval) })
	if err := component.Restore(ctx, r.ShootState); err != nil {
		return err
	}
	return component.Wait(ctx)
}

// operatingSystemConfigs runs init's component on a fake client. It gives the names
// of the node agent's Secrets, which are part of each pool's hash.
func (r *restoration) operatingSystemConfigs(ctx context.Context) (map[string]*operatingsystemconfig.OperatingSystemConfigs, error) {
	scratch := fake.NewClientBuilder().WithScheme(gardener.SeedScheme).WithObjects(
		&corev1.Secret{ObjectMeta: inKubeSystem(constants.SecretNameCACluster)}, &corev1.Secret{ObjectMeta: inKubeSystem(constants.SecretNameCAKubelet)},
	).Build()
	images, err := imageutils.FindImages(imagevector.Containers(),
		[]string{imagevector.ContainerImageNamePauseContainer, imagevector.ContainerImageNameGardenerNodeAgent})
	spec := r.Shoot.Spec
	component := operatingsystemconfig.New(logr.Discard(), scratch, secretsfake.New(scratch, metav1.NamespaceSystem), &operatingsystemconfig.Values{
		Namespace: metav1.NamespaceSystem, KubernetesVersion: semver.MustParse(spec.Kubernetes.Version), Workers: spec.Provider.Workers,
		InitValues: operatingsystemconfig.InitValues{APIServerURL: "https://" + helper.GetAPIServerDomain(*spec.DNS.Domain)},
		OriginalValues: operatingsystemconfig.OriginalValues{
			Images: images, MachineTypes: r.CloudProfile.Spec.MachineTypes, PrimaryIPFamily: spec.Networking.IPFamilies[0],
			KubeletConfig: spec.Kubernetes.Kubelet, KubeProxyConfig: spec.Kubernetes.KubeProxy,
			NodeLocalDNSEnabled: helper.IsNodeLocalDNSEnabled(spec.SystemComponents),
		},
	}, 0, 0, 0)
	err = errors.Join(err, component.Deploy(ctx))
	return component.WorkerPoolNameToOperatingSystemConfigsMap(), err
}

// registerNodes gives each Machine that has a server a ready Node, as its kubelet
// would. It is called again and again, so it ignores errors.
func (r *restoration) registerNodes(ctx context.Context) {
	// provider-local's webhook panics on a Node without a capacity.
	capacity := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	var machines machinev1alpha1.MachineList
	_ = r.client.List(ctx, &machines, client.InNamespace(metav1.NamespaceSystem))
	for _, machine := range machines.Items {
		if machine.Spec.ProviderID == "" || machine.DeletionTimestamp != nil {
			continue
		}
		_ = r.client.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: machine.Name, Labels: map[string]string{restoredLabel: "true"}},
			Spec:       corev1.NodeSpec{ProviderID: machine.Spec.ProviderID},
			Status: corev1.NodeStatus{
				Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		})
	}
}
