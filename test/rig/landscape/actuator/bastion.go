package actuator

import (
	"context"
	"net/netip"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// endpointDelay is how long a healthy Bastion stays in Error; on the clouds it is 5 s and more.
const endpointDelay = 300 * time.Millisecond

type bastion struct{ base }

func (a bastion) Reconcile(ctx context.Context, obj *extensionsv1alpha1.Bastion) error {
	account, err := a.account(obj)
	if err != nil {
		return err
	}
	var ingress []netip.Prefix
	for _, policy := range obj.Spec.Ingress {
		cidr, err := netip.ParsePrefix(policy.IPBlock.CIDR)
		if err != nil {
			return &cloud.Error{Code: gardencorev1beta1.ErrorConfigurationProblem, Message: "invalid ingress: " + err.Error()}
		}
		ingress = append(ingress, cidr)
	}
	existed := account.Bastion(obj.Name) != nil
	vm, err := account.EnsureBastion(ctx, obj.Name, obj.Spec.UserData, ingress)
	if err != nil {
		return err
	}
	if !existed {
		return &NotYetError{Reason: "bastion instance has no public endpoint yet", After: endpointDelay}
	}
	return a.patchStatus(ctx, obj, func() { obj.Status.Ingress = &corev1.LoadBalancerIngress{IP: vm.ExternalIP.String()} })
}

func (a bastion) Delete(_ context.Context, obj *extensionsv1alpha1.Bastion) error {
	account, err := a.account(obj)
	if err != nil {
		return err
	}
	return account.DeleteBastion(obj.Name)
}
