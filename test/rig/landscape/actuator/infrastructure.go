package actuator

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// ProviderStatus returns what an Infrastructure of the account reports, and a Worker copies.
func ProviderStatus(account *cloud.Account) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: fmt.Appendf(nil,
		`{"apiVersion":"local.provider.extensions.gardener.cloud/v1alpha1","kind":"InfrastructureStatus","nodes":%q}`, account.Private.IPv4)}
}

// infrastructure only reports: the networks come and go with the account.
type infrastructure struct{ base }

func (a infrastructure) Reconcile(ctx context.Context, obj *extensionsv1alpha1.Infrastructure) error {
	account, err := a.account(obj)
	if err != nil {
		return err
	}
	return a.patchStatus(ctx, obj, func() {
		obj.Status.ProviderStatus = ProviderStatus(account)
		obj.Status.State = &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"network":%q}`, account.Private.IPv4)}
		obj.Status.NodesCIDR = new(account.Private.IPv4.String())
	})
}

func (a infrastructure) Delete(_ context.Context, obj *extensionsv1alpha1.Infrastructure) error {
	_, err := a.account(obj)
	return err
}
