package extension

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// Changes compares the stored object have with want. It returns the fields in
// which they differ, and whether have must be written. An object that already
// matches is written only if its last operation failed, to ask for another
// attempt. One that is migrated, migrating or being restored is never written.
func Changes(have, want Object) (fields Diff, write bool, err error) {
	if Migrating(have) {
		return nil, false, nil
	}
	if have.GetDeletionTimestamp() != nil {
		return nil, false, fmt.Errorf("%s is being deleted: run again when it is gone", await.Name(have))
	}
	if fields, err = differingFields(have, want); err != nil {
		return nil, false, err
	}
	// Both requests use the same annotation, so asking for a reconcile now would
	// overwrite the request to restore.
	if op := have.GetAnnotations()[constants.GardenerOperation]; op == constants.GardenerOperationRestore || op == constants.GardenerOperationWaitForState {
		if len(fields) > 0 {
			err = fmt.Errorf("%s is being restored, and differs:%s\nRun again when it is restored", await.Name(have), fields)
		}
		return nil, false, err
	}
	return fields, len(fields) > 0 || Errored(have), nil
}

// CheckUpdate returns an error if want differs from have and have is migrating
// or migrated. Its controller would ignore the update.
func CheckUpdate(have, want Object) error {
	fields, err := differingFields(have, want)
	if err != nil || len(fields) == 0 || !Migrating(have) {
		return err
	}
	return flow.Permanent(fmt.Errorf("%s cannot be updated: it is migrated, and belongs to the cluster that init founds on its machines. It differs:%s\n"+
		"Change the Shoot there, or tear this bootstrap down and start again", await.Name(have), fields))
}

func differingFields(have, want Object) (Diff, error) {
	haveFields, haveErr := specFields(have)
	wantFields, wantErr := specFields(want)
	if err := errors.Join(haveErr, wantErr); err != nil {
		return nil, fmt.Errorf("compare %s: %w", await.Name(have), err)
	}
	return differences("", haveFields, wantFields), nil
}

// specFields returns obj's spec as JSON values. A Worker's pools are keyed by
// name, so that their order makes no difference.
func specFields(obj Object) (map[string]any, error) {
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.GetExtensionSpec())
	fields := map[string]any{"spec": spec}
	if worker, ok := obj.(*extensionsv1alpha1.Worker); ok {
		pools, _ := spec["pools"].([]any)
		for i, pool := range pools {
			fields["spec.pools["+worker.Spec.Pools[i].Name+"]"] = pool
		}
		delete(spec, "pools")
	}
	return fields, err
}

// differences lists the fields in which two JSON values differ. Empty and absent
// count as equal.
func differences(path string, a, b any) Diff {
	var fields Diff
	leftItems, _ := a.([]any)
	if rightItems, _ := b.([]any); len(leftItems) > 0 && len(leftItems) == len(rightItems) {
		for i := range leftItems {
			fields = append(fields, differences(fmt.Sprintf("%s[%d]", path, i), leftItems[i], rightItems[i])...)
		}
		return fields
	}
	left, leftIsMap := a.(map[string]any)
	right, rightIsMap := b.(map[string]any)
	if !leftIsMap || !rightIsMap {
		if empty(a) && empty(b) || reflect.DeepEqual(a, b) {
			return nil
		}
		return Diff{{field: path, have: showValue(path, a), want: showValue(path, b)}}
	}
	for _, key := range sets.List(sets.KeySet(left).Union(sets.KeySet(right))) {
		fields = append(fields, differences(strings.TrimPrefix(path+"."+key, "."), left[key], right[key])...)
	}
	return fields
}

func empty(value any) bool {
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	return value == nil || isObject && len(object) == 0 || isList && len(list) == 0
}
