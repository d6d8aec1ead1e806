package fakecluster

import (
	"bytes"
	"net/netip"
	"reflect"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func kindOf(gvr schema.GroupVersionResource, obj client.Object) schema.GroupKind {
	return schema.GroupKind{Group: gvr.Group, Kind: reflect.TypeOf(obj).Elem().Name()}
}

// dropStatus clears what a create request cannot set on the kinds that the
// controllers serve.
func dropStatus(obj client.Object) {
	switch obj.(type) {
	case extensionsv1alpha1.Object, *machinev1alpha1.Machine:
		reflect.ValueOf(obj).Elem().FieldByName("Status").SetZero()
	}
}

type checks field.ErrorList

func (c *checks) require(ok bool, path *field.Path) {
	if !ok {
		*c = append(*c, field.Required(path, ""))
	}
}

func (c *checks) valid(ok bool, path *field.Path, problem string) {
	if !ok {
		*c = append(*c, field.Invalid(path, field.OmitValueType{}, problem))
	}
}

// validate follows the webhook of gardener-resource-manager.
func validate(obj client.Object) field.ErrorList {
	var c checks
	spec := field.NewPath("spec")
	if extension, ok := obj.(extensionsv1alpha1.Object); ok {
		c.require(extension.GetExtensionSpec().GetExtensionType() != "", spec.Child("type"))
	}
	switch obj := obj.(type) {
	case *extensionsv1alpha1.Worker:
		c.require(obj.Spec.Region != "", spec.Child("region"))
		c.require(obj.Spec.SecretRef.Name != "", spec.Child("secretRef", "name"))
		for i, pool := range obj.Spec.Pools {
			at := spec.Child("pools").Index(i)
			c.require(pool.Name != "", at.Child("name"))
			c.require(pool.MachineType != "", at.Child("machineType"))
			c.require(pool.MachineImage.Name != "", at.Child("machineImage", "name"))
			c.require(pool.MachineImage.Version != "", at.Child("machineImage", "version"))
		}
	case *extensionsv1alpha1.Bastion:
		c.require(len(obj.Spec.UserData) > 0, spec.Child("userData"))
		c.require(len(obj.Spec.Ingress) > 0, spec.Child("ingress"))
	case *extensionsv1alpha1.Infrastructure:
		c.require(obj.Spec.Region != "", spec.Child("region"))
		c.require(obj.Spec.SecretRef.Name != "", spec.Child("secretRef", "name"))
	case *extensionsv1alpha1.DNSRecord:
		c.require(obj.Spec.SecretRef.Name != "", spec.Child("secretRef", "name"))
		c.require(obj.Spec.Name != "", spec.Child("name"))
		c.require(obj.Spec.RecordType != "", spec.Child("recordType"))
		c.require(len(obj.Spec.Values) > 0, spec.Child("values"))
		for i, value := range obj.Spec.Values {
			c.valid(fitsRecord(obj.Spec, value), spec.Child("values").Index(i), "does not fit the record's type")
		}
	}
	return field.ErrorList(c)
}

func fitsRecord(record extensionsv1alpha1.DNSRecordSpec, value string) bool {
	addr, _ := netip.ParseAddr(value)
	switch record.RecordType {
	case extensionsv1alpha1.DNSRecordTypeA:
		return addr.Is4()
	case extensionsv1alpha1.DNSRecordTypeAAAA:
		return addr.Is6()
	case extensionsv1alpha1.DNSRecordTypeCNAME:
		return len(record.Values) == 1 && len(validation.IsFullyQualifiedDomainName(nil, value)) == 0
	default:
		return record.RecordType == extensionsv1alpha1.DNSRecordTypeTXT
	}
}

func validateChange(obj, old client.Object) field.ErrorList {
	var c checks
	spec := field.NewPath("spec")
	keeps := func(name string, same bool) { c.valid(same, spec.Child(name), "field is immutable") }
	if extension, ok := obj.(extensionsv1alpha1.Object); ok {
		keeps("type", extension.GetExtensionSpec().GetExtensionType() == old.(extensionsv1alpha1.Object).GetExtensionSpec().GetExtensionType())
		c.valid(old.GetDeletionTimestamp() == nil || sameSpec(obj, old), spec, "cannot change once deletion has started")
	}
	switch obj := obj.(type) {
	case *extensionsv1alpha1.Worker:
		keeps("region", obj.Spec.Region == old.(*extensionsv1alpha1.Worker).Spec.Region)
	case *extensionsv1alpha1.Bastion:
		keeps("userData", bytes.Equal(obj.Spec.UserData, old.(*extensionsv1alpha1.Bastion).Spec.UserData))
	case *extensionsv1alpha1.Infrastructure:
		keeps("region", obj.Spec.Region == old.(*extensionsv1alpha1.Infrastructure).Spec.Region)
	case *extensionsv1alpha1.DNSRecord:
		keeps("name", obj.Spec.Name == old.(*extensionsv1alpha1.DNSRecord).Spec.Name)
		keeps("recordType", obj.Spec.RecordType == old.(*extensionsv1alpha1.DNSRecord).Spec.RecordType)
	}
	return field.ErrorList(c)
}
