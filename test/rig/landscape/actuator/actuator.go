// Package actuator does the work behind the landscape's extension resources. It
// knows nothing of annotations, finalizers or lastOperation, so that both our
// reconciler and Gardener's own can drive it.
package actuator

import (
	"context"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// Type is the spec.type of the resources that the actuators serve.
const Type = "local"

// Actuator acts on one kind. Both methods are safe to repeat. Restoring is
// Reconcile, and migrating needs no work: the VMs stay as they are.
type Actuator[T extensionsv1alpha1.Object] interface {
	Reconcile(ctx context.Context, obj T) error
	Delete(ctx context.Context, obj T) error
}

// NotYetError asks for another attempt after a while, like Gardener's RequeueAfterError.
type NotYetError struct {
	Reason string
	After  time.Duration
}

func (e *NotYetError) Error() string { return e.Reason }

// Set holds an actuator for each kind.
type Set struct {
	Worker         Actuator[*extensionsv1alpha1.Worker]
	Bastion        Actuator[*extensionsv1alpha1.Bastion]
	Infrastructure Actuator[*extensionsv1alpha1.Infrastructure]
	DNSRecord      Actuator[*extensionsv1alpha1.DNSRecord]
}

// New returns the actuators. The client must not cache. The function gives the
// cloud account of a namespace, or nil.
func New(c client.Client, accounts func(namespace string) *cloud.Account) Set {
	b := base{c, accounts}
	return Set{worker{b}, bastion{b}, infrastructure{b}, dnsRecord{b}}
}

type base struct {
	client   client.Client
	accounts func(namespace string) *cloud.Account
}

func (b base) account(obj client.Object) (*cloud.Account, error) {
	account := b.accounts(obj.GetNamespace())
	if account == nil {
		return nil, fmt.Errorf("namespace %s has no cloud account: it is not a shoot of this landscape", obj.GetNamespace())
	}
	return account, account.Check()
}

// patchStatus stores what change does to obj.
func (b base) patchStatus(ctx context.Context, obj client.Object, change func()) error {
	patch := client.MergeFrom(obj.DeepCopyObject().(client.Object))
	change()
	return b.client.Status().Patch(ctx, obj, patch)
}
