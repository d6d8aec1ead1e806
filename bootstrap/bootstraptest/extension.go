package bootstraptest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gardenboot/gardenboot/internal/extension"
)

// errUnfinished leaves an operation in the state Processing.
var errUnfinished = errors.New("the operation is not finished")

// pass is one run of all controllers. Nobody else writes during it.
type pass struct {
	*Env
	ctx   context.Context
	store client.Client
}

// actuator is what differs between the controllers of extension resources. Its
// functions are repeated until they succeed, and may edit the object's status.
type actuator struct {
	kind              Kind
	list              client.ObjectList
	reconcile, delete func(extension.Object) error
}

func (e *Env) runControllers(ctx context.Context, store client.Client) {
	p := pass{e, ctx, store}
	nothing := func(extension.Object) error { return nil }
	p.runMachineController()
	for _, a := range []actuator{
		{Infrastructures, &extensionsv1alpha1.InfrastructureList{}, p.reconcileInfrastructure, nothing},
		{Workers, &extensionsv1alpha1.WorkerList{}, p.reconcileWorker, p.deleteWorker},
		{Bastions, &extensionsv1alpha1.BastionList{}, p.reconcileBastion, p.deleteBastion},
		{DNSRecords, &extensionsv1alpha1.DNSRecordList{}, p.reconcileDNSRecord, nothing},
	} {
		p.must(store.List(ctx, a.list))
		p.must(meta.EachListItem(a.list, func(item runtime.Object) error {
			if obj := item.(extension.Object); p.serves(a.kind, obj) {
				p.reconcile(a, obj)
			}
			return nil
		}))
	}
}

// must reports the failure of a request that has no reason to fail.
func (p pass) must(err error) {
	if err != nil {
		p.fail("a fake controller's request failed: %v", err)
	}
}

func (p pass) exists(namespace, name string, obj client.Object) bool {
	err := p.store.Get(p.ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj)
	p.must(client.IgnoreNotFound(err))
	return err == nil
}

func (p pass) serves(kind Kind, obj extension.Object) bool {
	spec := obj.GetExtensionSpec()
	class := spec.GetExtensionClass()
	return !p.stalled(kind) && (kind == DNSRecords || spec.GetExtensionType() == string(p.options.Provider)) &&
		(class == nil || *class == extensionsv1alpha1.ExtensionClassShoot) &&
		p.exists("", obj.GetNamespace(), &extensionsv1alpha1.Cluster{})
}

// nextOperation returns the operation that the controller should run on obj, or
// "" if there is none. fresh is false if it retries an earlier one.
func nextOperation(kind Kind, obj extension.Object) (operation gardencorev1beta1.LastOperationType, fresh bool) {
	last := obj.GetExtensionStatus().GetLastOperation()
	requested := obj.GetAnnotations()[constants.GardenerOperation]
	unfinished := last != nil && last.State != gardencorev1beta1.LastOperationStateSucceeded
	switch {
	case requested == constants.GardenerOperationMigrate && kind != Bastions:
		operation = gardencorev1beta1.LastOperationTypeMigrate
	case requested == constants.GardenerOperationRestore && obj.GetDeletionTimestamp() == nil:
		operation = gardencorev1beta1.LastOperationTypeRestore
	case extension.Migrated(obj):
		return "", false
	case obj.GetDeletionTimestamp() != nil:
		operation = gardencorev1beta1.LastOperationTypeDelete
	case requested == constants.GardenerOperationWaitForState:
		return "", false
	case last == nil:
		return gardencorev1beta1.LastOperationTypeCreate, true
	case unfinished:
		return last.Type, requested == constants.GardenerOperationReconcile
	case requested == constants.GardenerOperationReconcile:
		return gardencorev1beta1.LastOperationTypeReconcile, true
	default:
		return "", false
	}
	return operation, !unfinished || last.Type != operation
}

func (p pass) reconcile(a actuator, obj extension.Object) {
	finalizer := "extensions.gardener.cloud/" + strings.ToLower(string(a.kind))
	operation, fresh := nextOperation(a.kind, obj)
	deleting, migrating := operation == gardencorev1beta1.LastOperationTypeDelete, operation == gardencorev1beta1.LastOperationTypeMigrate
	if operation == "" || deleting && !controllerutil.ContainsFinalizer(obj, finalizer) {
		return
	}
	if fresh {
		if obj.GetAnnotations()[constants.GardenerOperation] == constants.GardenerOperationReconcile {
			delete(obj.GetAnnotations(), constants.GardenerOperation)
		}
		if obj.GetDeletionTimestamp() == nil {
			controllerutil.AddFinalizer(obj, finalizer)
		}
		p.must(p.store.Update(p.ctx, obj))
		p.report(obj, operation, errUnfinished)
	}

	err := p.failure(a.kind)
	switch {
	case err != nil, migrating:
	case deleting:
		err = a.delete(obj)
	default:
		err = a.reconcile(obj)
	}
	if !fresh && alreadyReported(obj, err) {
		return
	}
	p.report(obj, operation, err)
	if err != nil {
		return
	}
	if deleting || migrating {
		controllerutil.RemoveFinalizer(obj, finalizer)
	}
	if deleting || migrating || operation == gardencorev1beta1.LastOperationTypeRestore {
		delete(obj.GetAnnotations(), constants.GardenerOperation)
		p.must(p.store.Update(p.ctx, obj))
	}
}

// alreadyReported tells whether obj's status already says that an attempt ended with err.
func alreadyReported(obj extension.Object, err error) bool {
	status := obj.GetExtensionStatus()
	if errors.Is(err, errUnfinished) {
		return status.GetLastOperation().State == gardencorev1beta1.LastOperationStateProcessing
	}
	return err != nil && status.GetLastOperation().State == gardencorev1beta1.LastOperationStateError && status.GetLastError() != nil &&
		status.GetLastError().Description == err.Error() && slices.Equal(status.GetLastError().Codes, codesOf(err))
}

func codesOf(err error) []gardencorev1beta1.ErrorCode {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.codes
	}
	return nil
}

// report writes the status for an operation that ended with err.
func (p pass) report(obj extension.Object, operation gardencorev1beta1.LastOperationType, err error) {
	status := obj.GetExtensionStatus()
	now := metav1.NewTime(time.Now().Truncate(time.Second))
	// Times are whole seconds. A real retry comes in a later second, which is how
	// a client tells a repeated error from the old one.
	if before := status.GetLastError(); before != nil && before.LastUpdateTime != nil && !before.LastUpdateTime.Before(&now) {
		now = metav1.NewTime(before.LastUpdateTime.Add(time.Second))
	}
	last := &gardencorev1beta1.LastOperation{Type: operation, LastUpdateTime: now}
	switch {
	case errors.Is(err, errUnfinished):
		last.State, last.Progress, last.Description = gardencorev1beta1.LastOperationStateProcessing, 1, "Working on it"
	case err != nil:
		last.State, last.Progress, last.Description = gardencorev1beta1.LastOperationStateError, 50, err.Error()
		status.SetLastError(&gardencorev1beta1.LastError{Description: err.Error(), Codes: codesOf(err), LastUpdateTime: &now})
		status.SetObservedGeneration(obj.GetGeneration())
	default:
		last.State, last.Progress, last.Description = gardencorev1beta1.LastOperationStateSucceeded, 100, "Done"
		status.SetLastError(nil)
		status.SetObservedGeneration(obj.GetGeneration())
	}
	status.SetLastOperation(last)
	p.must(p.store.Status().Update(p.ctx, obj))
}

func (p pass) needCredentials(obj client.Object, ref corev1.SecretReference) error {
	if !p.exists(cmp.Or(ref.Namespace, obj.GetNamespace()), ref.Name, &corev1.Secret{}) {
		return apierrors.NewNotFound(corev1.Resource("secrets"), ref.Name)
	}
	return nil
}

func (p pass) reconcileInfrastructure(obj extension.Object) error {
	infrastructure := obj.(*extensionsv1alpha1.Infrastructure)
	if err := p.needCredentials(obj, infrastructure.Spec.SecretRef); err != nil {
		return err
	}
	infrastructure.Status.ProviderStatus = providerStatus(p.options.Provider, "InfrastructureStatus")
	infrastructure.Status.State = cmp.Or(infrastructure.Status.State, providerStatus(p.options.Provider, "InfrastructureState"))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutOff = p.options.Provider == AWS
	return nil
}

func (p pass) reconcileDNSRecord(obj extension.Object) error {
	record := obj.(*extensionsv1alpha1.DNSRecord)
	if err := p.needCredentials(obj, record.Spec.SecretRef); err != nil {
		return err
	}
	record.Status.Zone = cmp.Or(record.Spec.Zone, new("zone-1"))
	return nil
}
