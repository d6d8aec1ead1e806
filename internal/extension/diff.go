package extension

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/internal/await"
)

// Changes says whether have, which exists, must be written to become want, and in
// which fields they differ. One that matches is written only to retry after an
// error. One that is migrated, migrating or being restored is never written.
func Changes(have, want Object) (fields []string, write bool, err error) {
	if Migrating(have) {
		return nil, false, nil
	}
	if have.GetDeletionTimestamp() != nil {
		return nil, false, fmt.Errorf("%s is being deleted: run again when it is gone", await.Name(have))
	}
	if fields, err = differingFields(have, want); err != nil {
		return nil, false, fmt.Errorf("compare %s: %w", await.Name(have), err)
	}
	// A request to reconcile would take the place of the one to restore.
	if op := have.GetAnnotations()[constants.GardenerOperation]; op == constants.GardenerOperationRestore || op == constants.GardenerOperationWaitForState {
		if len(fields) > 0 {
			err = fmt.Errorf("%s is being restored, and differs in %s: run again when that is done", await.Name(have), strings.Join(fields, ", "))
		}
		return nil, false, err
	}
	return fields, len(fields) > 0 || Errored(have), nil
}

// differingFields names the fields in which the specs of two objects of one kind
// differ, and never their values, which may be secret. The order of pools and of
// JSON keys, and empty against absent, make no difference.
func differingFields(have, want Object) ([]string, error) {
	a, err := flatten(have.GetExtensionSpec())
	if err != nil {
		return nil, err
	}
	b, err := flatten(want.GetExtensionSpec())
	if err != nil {
		return nil, err
	}
	return differences("", a, b), nil
}

// flatten returns the spec as JSON values by field, with each pool a field.
func flatten(spec extensionsv1alpha1.Spec) (map[string]any, error) {
	data, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	var decoded map[string]any
	if err := json.Unmarshal(data, &decoded); err != nil {
		return nil, err
	}
	fields := map[string]any{}
	if worker, ok := spec.(*extensionsv1alpha1.WorkerSpec); ok {
		pools, _ := decoded["pools"].([]any)
		for i, pool := range pools {
			fields["spec.pools["+worker.Pools[i].Name+"]"] = pool
		}
		delete(decoded, "pools")
	}
	fields["spec"] = decoded
	return fields, nil
}

func differences(path string, a, b any) []string {
	left, leftIsMap := a.(map[string]any)
	right, rightIsMap := b.(map[string]any)
	if !leftIsMap || !rightIsMap {
		if empty(a) && empty(b) || reflect.DeepEqual(a, b) {
			return nil
		}
		return []string{path}
	}
	if path != "" {
		path += "."
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(left)), maps.Keys(right))
	slices.Sort(keys)
	var fields []string
	for _, key := range slices.Compact(keys) {
		fields = append(fields, differences(path+key, left[key], right[key])...)
	}
	return fields
}

func empty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil
}
