package lab

import (
	"context"
	"errors"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	kubernetesutils "github.com/gardener/gardener/pkg/utils/kubernetes"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// dropRestored removes what the restore has put into the lab, as the new cluster
// ends with its only control plane machine. Nothing changes in the cloud.
func (l *Lab) dropRestored(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	// This goes first, or it would delete the servers of the Machines that we drop.
	manager := &appsv1.Deployment{ObjectMeta: inKubeSystem(constants.DeploymentNameMachineControllerManager)}
	if err := l.Client.Delete(ctx, manager, client.PropagationPolicy(metav1.DeletePropagationForeground)); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := kubernetesutils.WaitUntilResourceDeleted(ctx, l.Client, manager, restoreInterval); err != nil {
		return err
	}
	errs := []error{l.dropAll(ctx, &corev1.NodeList{}, client.HasLabels{restoredLabel})}
	for _, list := range []client.ObjectList{
		&extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.DNSRecordList{}, &extensionsv1alpha1.InfrastructureList{},
		&machinev1alpha1.MachineDeploymentList{}, &machinev1alpha1.MachineSetList{}, &machinev1alpha1.MachineList{}, &machinev1alpha1.MachineClassList{},
		&corev1.SecretList{},
	} {
		errs = append(errs, l.dropAll(ctx, list, client.InNamespace(metav1.NamespaceSystem)))
	}
	return errors.Join(errs...)
}

// dropAll deletes objects without their finalizers, so that no controller acts on it.
func (l *Lab) dropAll(ctx context.Context, list client.ObjectList, selector client.ListOption) error {
	if err := l.Client.List(ctx, list, selector); err != nil {
		return err
	}
	// Gardener's webhook refuses to delete an extension resource that lacks the annotation.
	deletable := client.RawPatch(types.MergePatchType,
		[]byte(`{"metadata": {"finalizers": null, "annotations": {"`+constants.ConfirmationDeletion+`": "true"}}}`))
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj := item.(client.Object)
		return errors.Join(client.IgnoreNotFound(l.Client.Patch(ctx, obj, deletable)), client.IgnoreNotFound(l.Client.Delete(ctx, obj)))
	})
}
