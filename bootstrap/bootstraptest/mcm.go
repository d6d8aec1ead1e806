package bootstraptest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const machineFinalizer = "machine.sapcloud.io/machine-controller-manager"

func (p pass) deployments(namespace string) []machinev1alpha1.MachineDeployment {
	var list machinev1alpha1.MachineDeploymentList
	p.must(p.store.List(p.ctx, &list, client.InNamespace(namespace)))
	return list.Items
}

// machineObjects returns the Machines that a MachineSet made, oldest first. The
// controllers ignore Machines that a test has created itself.
func (p pass) machineObjects(namespace string) []machinev1alpha1.Machine {
	var list machinev1alpha1.MachineList
	p.must(p.store.List(p.ctx, &list, client.InNamespace(namespace)))
	machines := slices.DeleteFunc(list.Items, func(m machinev1alpha1.Machine) bool { return metav1.GetControllerOf(&m) == nil })
	slices.SortFunc(machines, func(a, b machinev1alpha1.Machine) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return machines
}

// runMachineController plays machine-controller-manager without a target cluster,
// so a Machine stays Available and never becomes a Node.
func (p pass) runMachineController() {
	var namespaces corev1.NamespaceList
	p.must(p.store.List(p.ctx, &namespaces))
	for _, namespace := range namespaces.Items {
		if p.scaledDown(namespace.Name) || p.stalled(Machines) {
			continue
		}
		p.scaleMachines(namespace.Name)
		for _, m := range p.machineObjects(namespace.Name) {
			p.reconcileMachine(&m)
		}
	}
}

// scaledDown updates the status of machine-controller-manager's Deployment, and
// reports whether it has no replica. If there is no such Deployment, we assume
// that the controller runs elsewhere.
func (p pass) scaledDown(namespace string) bool {
	var d appsv1.Deployment
	if !p.exists(namespace, constants.DeploymentNameMachineControllerManager, &d) {
		return false
	}
	n := ptr.Deref(d.Spec.Replicas, 1)
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
	if !equality.Semantic.DeepEqual(d.Status, status) {
		d.Status = status
		p.must(p.store.Status().Update(p.ctx, &d))
	}
	return n == 0
}

// scaleMachines gives each MachineDeployment one MachineSet, named after its
// class, and each set its Machines. It deletes all other sets and their
// Machines.
func (p pass) scaleMachines(namespace string) {
	var sets []*machinev1alpha1.MachineSet
	missing := map[string]int32{}
	for _, d := range p.deployments(namespace) {
		set := &machinev1alpha1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: d.Spec.Template.Spec.Class.Name}}
		p.ensure(set, func() {
			set.Labels, set.OwnerReferences = d.Spec.Template.Labels, ownedBy(&d, "MachineDeployment")
			set.Spec = machinev1alpha1.MachineSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template}
		})
		sets, missing[set.Name] = append(sets, set), set.Spec.Replicas
	}
	var all machinev1alpha1.MachineSetList
	p.must(p.store.List(p.ctx, &all, client.InNamespace(namespace)))
	for _, set := range all.Items {
		if _, wanted := missing[set.Name]; !wanted {
			p.must(p.store.Delete(p.ctx, &set))
		}
	}

	for _, m := range p.machineObjects(namespace) {
		switch set := metav1.GetControllerOf(&m).Name; {
		case m.DeletionTimestamp != nil:
		case missing[set] > 0 && m.Status.CurrentStatus.Phase != machinev1alpha1.MachineFailed:
			missing[set]--
		default:
			p.must(p.store.Delete(p.ctx, &m))
		}
	}
	for _, set := range sets {
		for range missing[set.Name] {
			p.createMachine(set)
		}
	}
}

func ownedBy(owner client.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, machinev1alpha1.SchemeGroupVersion.WithKind(kind))}
}

func (p pass) createMachine(set *machinev1alpha1.MachineSet) {
	number, _, _ := p.newHost()
	// Creation times are whole seconds. Give each Machine a different one, so
	// that they sort the same way in every test run.
	created := time.Now().Add(-time.Hour + time.Duration(number)*time.Second).Truncate(time.Second)
	p.must(p.store.Create(p.ctx, &machinev1alpha1.Machine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: fmt.Sprintf("%s-%05d", set.Name, number), CreationTimestamp: metav1.NewTime(created),
			Labels: set.Labels, OwnerReferences: ownedBy(set, "MachineSet"), Finalizers: []string{machineFinalizer},
		},
		Spec: *set.Spec.Template.Spec.DeepCopy(),
	}))
}

func (p pass) reconcileMachine(m *machinev1alpha1.Machine) {
	if m.DeletionTimestamp != nil {
		if controllerutil.ContainsFinalizer(m, machineFinalizer) {
			controllerutil.RemoveFinalizer(m, machineFinalizer)
			p.destroyMachine(m)
			p.must(p.store.Update(p.ctx, m))
		}
		return
	}
	if m.Spec.ProviderID != "" {
		return
	}
	phase := machinev1alpha1.MachineAvailable
	last := machinev1alpha1.LastOperation{Type: machinev1alpha1.MachineOperationCreate, State: machinev1alpha1.MachineStateSuccessful, LastUpdateTime: metav1.Now()}
	if err := p.failure(Machines); err != nil {
		phase, last.State, last.Description = machinev1alpha1.MachineCrashLoopBackOff, machinev1alpha1.MachineStateFailed, err.Error()
		if m.Status.CurrentStatus.Phase == phase && m.Status.LastOperation.Description == last.Description {
			return
		}
	} else {
		started := p.startMachine(m)
		m.Spec.ProviderID = p.options.Provider.providerID(started)
		p.must(p.store.Update(p.ctx, m))
		m.Status.Addresses = p.options.Provider.addresses(started)
	}
	m.Status.LastOperation, m.Status.CurrentStatus = last, machinev1alpha1.CurrentStatus{Phase: phase, LastUpdateTime: last.LastUpdateTime}
	p.must(p.store.Status().Update(p.ctx, m))
}

func (p pass) startMachine(object *machinev1alpha1.Machine) *Machine {
	m := &Machine{Name: object.Name, uid: object.UID, apiPorts: new(sync.Map)}
	_, internal, external := p.newHost()
	m.internalIP, m.hostname = internal, p.options.Provider.hostname(m.Name, internal)
	if p.options.Direct {
		m.externalIP = external
	}
	var class corev1.Secret
	p.exists(object.Namespace, object.Spec.Class.Name, &class)
	m.proofSecret = proofSecret(class.Data[userDataKey])
	p.boot(m, authorizedKeys(class.Data[userDataKey]))
	return m
}

func (p pass) destroyMachine(object *machinev1alpha1.Machine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.machines {
		if m.uid == object.UID {
			m.gone = true
			m.host.PowerOff()
		}
	}
}
