package bootstraptest

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gardenboot/gardenboot/internal/extension"
)

const (
	deploymentLabel = "name"
	userDataKey     = "userData"
)

func (p pass) reconcileWorker(obj extension.Object) error {
	w := obj.(*extensionsv1alpha1.Worker)
	if err := p.needCredentials(w, w.Spec.SecretRef); err != nil {
		return err
	}
	var deployments []extensionsv1alpha1.MachineDeployment
	for _, pool := range w.Spec.Pools {
		var userData corev1.Secret
		ref := pool.UserDataSecretRef
		switch {
		case pool.NodeAgentSecretName == nil:
			return fmt.Errorf("pool %s has no nodeAgentSecretName", pool.Name)
		case !p.exists(w.Namespace, ref.Name, &userData) || len(userData.Data[ref.Key]) == 0:
			return fmt.Errorf("the user data of pool %s is missing: the Secret %q has no key %q", pool.Name, ref.Name, ref.Key)
		}
		zones := int32(max(len(pool.Zones), 1))
		for zone := range zones {
			share := func(total int32) int32 { return (total + zones - 1 - zone) / zones }
			d := extensionsv1alpha1.MachineDeployment{Name: fmt.Sprintf("%s-%s-z%d", w.Namespace, pool.Name, zone+1), Minimum: share(pool.Minimum), Maximum: share(pool.Maximum)}
			p.deployPool(w.Namespace, d, pool, userData.Data[ref.Key])
			deployments = append(deployments, d)
		}
	}
	p.pruneDeployments(w.Namespace, deployments)
	if w.Status.MachineDeploymentsLastUpdateTime == nil || !reflect.DeepEqual(w.Status.MachineDeployments, deployments) {
		w.Status.ProviderStatus = providerStatus(p.options.Provider, "WorkerStatus")
		w.Status.MachineDeployments, w.Status.MachineDeploymentsLastUpdateTime = deployments, new(metav1.Now())
		p.must(p.store.Status().Update(p.ctx, w))
	}
	return p.awaitMachines(w.Namespace)
}

func (p pass) deployPool(namespace string, d extensionsv1alpha1.MachineDeployment, pool extensionsv1alpha1.WorkerPool, userData []byte) {
	// A new hash replaces the machines. The user data is no part of it.
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", pool.MachineType, pool.MachineImage, *pool.NodeAgentSecretName))
	class := fmt.Sprintf("%s-%.2x", d.Name, hash)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: class}}
	p.ensure(secret, func() {
		secret.Labels = map[string]string{constants.GardenerPurpose: constants.GardenPurposeMachineClass}
		secret.Data = map[string][]byte{userDataKey: userData}
	})

	deployment := &machinev1alpha1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: d.Name}}
	p.ensure(deployment, func() {
		labels := map[string]string{deploymentLabel: d.Name}
		deployment.Labels = map[string]string{constants.LabelWorkerPool: pool.Name}
		deployment.Spec.Replicas, deployment.Spec.Selector = d.Minimum, &metav1.LabelSelector{MatchLabels: labels}
		deployment.Spec.Template.Labels = labels
		deployment.Spec.Template.Spec.Class = machinev1alpha1.ClassSpec{Kind: "MachineClass", Name: class}
		deployment.Spec.Template.Spec.NodeTemplateSpec.Labels = pool.Labels
	})
}

// ensure creates or updates obj, and writes only if change changes it.
func (p pass) ensure(obj client.Object, change func()) {
	_, err := controllerutil.CreateOrUpdate(p.ctx, p.store, obj, func() error {
		change()
		return nil
	})
	p.must(err)
}

// pruneDeployments deletes the namespace's MachineDeployments that are not in
// keep, as Gardener does.
func (p pass) pruneDeployments(namespace string, keep []extensionsv1alpha1.MachineDeployment) {
	for _, d := range p.deployments(namespace) {
		if !slices.ContainsFunc(keep, func(kept extensionsv1alpha1.MachineDeployment) bool { return kept.Name == d.Name }) {
			p.must(p.store.Delete(p.ctx, &d))
		}
	}
}

// awaitMachines returns nil when the Machines are what the deployments want.
func (p pass) awaitMachines(namespace string) error {
	missing := map[string]int32{} // by class
	for _, d := range p.deployments(namespace) {
		missing[d.Spec.Template.Spec.Class.Name] = d.Spec.Replicas
	}
	var unfinished error
	for _, m := range p.machineObjects(namespace) {
		switch {
		case m.Status.CurrentStatus.Phase == machinev1alpha1.MachineCrashLoopBackOff:
			return &fault{description: fmt.Sprintf("machine %s failed: %s", m.Name, m.Status.LastOperation.Description), codes: codesOf(p.failure(Machines))}
		case m.Status.CurrentStatus.Phase != machinev1alpha1.MachineAvailable, m.DeletionTimestamp != nil:
			unfinished = errUnfinished
		}
		missing[m.Spec.Class.Name]--
	}
	for _, count := range missing {
		if count != 0 {
			return errUnfinished
		}
	}
	return unfinished
}

func (p pass) deleteWorker(obj extension.Object) error {
	p.pruneDeployments(obj.GetNamespace(), nil)
	if len(p.machineObjects(obj.GetNamespace())) > 0 {
		return errUnfinished
	}
	var secrets corev1.SecretList
	p.must(p.store.List(p.ctx, &secrets, client.InNamespace(obj.GetNamespace()), client.MatchingLabels{constants.GardenerPurpose: constants.GardenPurposeMachineClass}))
	for _, secret := range secrets.Items {
		p.must(p.store.Delete(p.ctx, &secret))
	}
	return nil
}
