package handover

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// object is a JSON object. The Cluster's contents are merged in this form, so
// that fields of a newer Gardener survive.
type object = map[string]any

// mergeCluster gives current, which may not exist yet, the Shoot and CloudProfile
// of wanted, with Gardener's defaults, which extensions rely on.
//
// If we created the Cluster, both are replaced, so that a field that the user
// removes disappears. If somebody else did, fields that only current has are kept:
// they may come from Gardener's admission plugins, which we cannot run.
func mergeCluster(current, wanted *extensionsv1alpha1.Cluster) error {
	if current.ResourceVersion == "" {
		extension.MarkOwnCluster(&current.ObjectMeta)
	}
	everything := func(have object) object { return have }
	keepOfShoot, keepOfProfile := everything, everything
	if extension.IsOwnCluster(current.ObjectMeta) {
		keepOfShoot, keepOfProfile = filledInLater, func(object) object { return nil }
	}
	if wanted.Spec.Seed != nil {
		current.Spec.Seed = wanted.Spec.Seed
	}
	if err := mergeDefaulted(&current.Spec.Shoot, wanted.Spec.Shoot, keepOfShoot, gardencorev1beta1.SetObjectDefaults_Shoot); err != nil {
		return flow.Permanent(fmt.Errorf("read the Shoot in the Cluster %s: %w", wanted.Name, err))
	}
	if err := mergeDefaulted(&current.Spec.CloudProfile, wanted.Spec.CloudProfile, keepOfProfile, gardencorev1beta1.SetObjectDefaults_CloudProfile); err != nil {
		return flow.Permanent(fmt.Errorf("read the CloudProfile in the Cluster %s: %w", wanted.Name, err))
	}
	return nil
}

// filledInLater returns the parts of a Shoot that need not come from its manifest:
// what is known once the Infrastructure exists, and the maintenance window, whose
// default is random and would otherwise change in every run.
func filledInLater(shoot object) object {
	spec := object{}
	for section, field := range map[string]string{"networking": "nodes", "maintenance": "timeWindow"} {
		if value, found, _ := unstructured.NestedFieldNoCopy(shoot, "spec", section, field); found {
			spec[section] = object{field: value}
		}
	}
	return object{"spec": spec, "status": shoot["status"]}
}

// mergeDefaulted merges three layers into current. From the strongest to the
// weakest, they are wanted, the part of current that keep returns, and Gardener's
// defaults.
func mergeDefaulted[T any](current *runtime.RawExtension, wanted runtime.RawExtension, keep func(object) object, setDefaults func(*T)) error {
	var have, want, defaults object
	if err := convert(current, &have); err != nil {
		return err
	}
	if err := convert(wanted, &want); err != nil || want == nil {
		return err
	}
	merged, typed := overlay(keep(have), want), new(T)
	if err := convert(merged, typed); err != nil {
		return err
	}
	setDefaults(typed)
	if err := convert(typed, &defaults); err != nil {
		return err
	}
	merged = overlay(defaults, merged)
	if reflect.DeepEqual(merged, have) {
		return nil
	}
	return convert(merged, current)
}

// convert copies from into to, by way of JSON.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil || bytes.Equal(data, []byte("null")) {
		return err
	}
	return json.Unmarshal(data, to)
}

// overlay merges two JSON values. Where both set a field, above wins.
func overlay(below, above any) any {
	switch above := above.(type) {
	case nil:
		return below
	case string:
		// Admission completes a version such as 1.36 to 1.36.2.
		if old, ok := below.(string); ok && (above == "" || shortVersion.MatchString(above) && strings.HasPrefix(old, above+".")) {
			return old
		}
	case object:
		old, _ := below.(object)
		merged := object{}
		maps.Copy(merged, old)
		for key, value := range above {
			merged[key] = overlay(old[key], value)
		}
		maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
		return merged
	case []any:
		old, _ := below.([]any)
		return overlayList(old, above)
	}
	return above
}

var shortVersion = regexp.MustCompile(`^\d+(\.\d+)?$`)

// overlayList pairs items by their name, version or type, and keeps those that
// only below has. Items without any of the three are replaced.
func overlayList(below, above []any) []any {
	rest := slices.DeleteFunc(slices.Clone(below), func(item any) bool { return itemKey(item) == "" })
	merged := []any{}
	for _, item := range above {
		var old any
		if i := slices.IndexFunc(rest, func(other any) bool { return itemKey(other) == itemKey(item) }); i >= 0 {
			old = rest[i]
			rest = slices.Delete(rest, i, i+1)
		}
		merged = append(merged, overlay(old, item))
	}
	return append(merged, rest...)
}

func itemKey(item any) string {
	fields, _ := item.(object)
	for _, field := range []string{"name", "version", "type"} {
		if value, _ := fields[field].(string); value != "" {
			return value
		}
	}
	return ""
}
