package fakecluster

import (
	"fmt"
	"net/netip"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// validate follows the webhook of gardener-resource-manager.
func validate(obj client.Object) (errs field.ErrorList) {
	require := func(path string, set bool) {
		if !set {
			errs = append(errs, field.Required(field.NewPath("spec", path), ""))
		}
	}
	if extension, ok := obj.(extensionsv1alpha1.Object); ok {
		require("type", extension.GetExtensionSpec().GetExtensionType() != "")
	}
	switch obj := obj.(type) {
	case *extensionsv1alpha1.Worker:
		require("region", obj.Spec.Region != "")
		require("secretRef.name", obj.Spec.SecretRef.Name != "")
		for i, pool := range obj.Spec.Pools {
			at := fmt.Sprintf("pools[%d].", i)
			require(at+"name", pool.Name != "")
			require(at+"machineType", pool.MachineType != "")
			require(at+"machineImage.name", pool.MachineImage.Name != "")
			require(at+"machineImage.version", pool.MachineImage.Version != "")
		}
	case *extensionsv1alpha1.Bastion:
		require("userData", len(obj.Spec.UserData) > 0)
		require("ingress", len(obj.Spec.Ingress) > 0)
	case *extensionsv1alpha1.Infrastructure:
		require("region", obj.Spec.Region != "")
		require("secretRef.name", obj.Spec.SecretRef.Name != "")
	case *extensionsv1alpha1.DNSRecord:
		require("secretRef.name", obj.Spec.SecretRef.Name != "")
		require("name", obj.Spec.Name != "")
		require("recordType", obj.Spec.RecordType != "")
		require("values", len(obj.Spec.Values) > 0)
		for i, value := range obj.Spec.Values {
			if !fitsRecord(obj.Spec, value) {
				errs = append(errs, field.Invalid(field.NewPath("spec", "values").Index(i), value, "does not fit the record's type"))
			}
		}
	}
	return errs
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

func validateSpecChange(obj, old client.Object) (errs field.ErrorList) {
	if _, ok := obj.(extensionsv1alpha1.Object); !ok {
		return nil
	}
	if old.GetDeletionTimestamp() != nil {
		errs = append(errs, field.Invalid(field.NewPath("spec"), field.OmitValueType{}, "cannot change once deletion has started"))
	}
	immutable := map[string][]string{"Worker": {"region"}, "Infrastructure": {"region"}, "Bastion": {"userData"}, "DNSRecord": {"name", "recordType"}}
	spec, oldSpec := content(obj)["spec"].(map[string]any), content(old)["spec"].(map[string]any)
	for _, name := range append(immutable[await.Kind(obj)], "type") {
		if spec[name] != oldSpec[name] {
			errs = append(errs, field.Invalid(field.NewPath("spec", name), field.OmitValueType{}, "field is immutable"))
		}
	}
	return errs
}
