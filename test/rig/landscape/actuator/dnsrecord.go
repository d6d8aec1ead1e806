package actuator

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

type dnsRecord struct{ base }

func (a dnsRecord) Reconcile(_ context.Context, obj *extensionsv1alpha1.DNSRecord) error {
	return a.set(obj, obj.Spec.Values)
}

func (a dnsRecord) Delete(_ context.Context, obj *extensionsv1alpha1.DNSRecord) error {
	return a.set(obj, nil)
}

func (a dnsRecord) set(obj *extensionsv1alpha1.DNSRecord, values []string) error {
	account, err := a.account(obj)
	if err != nil {
		return err
	}
	account.SetRecord(obj.Spec.Name, values)
	return nil
}
