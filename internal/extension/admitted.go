package extension

import (
	"context"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// Admitted returns want with the spec that the API server would store for it,
// after mutating webhooks have run. Compare the result with have, the stored
// object. In a comparison with want itself, a field that a webhook adds would
// count as a difference.
//
// It makes only dry runs, and none if the specs are equal. If the server refuses
// them, it returns want.
func Admitted[T Object](ctx context.Context, c client.Writer, have, want T) T {
	if sameSpec(have, want) {
		return want
	}
	admitted, patched := want, withSpec(have, want)
	if c.Patch(ctx, patched, client.MergeFrom(have), client.DryRunAll) == nil {
		admitted = withSpec(want, patched)
	}
	if sameSpec(have, admitted) {
		return admitted
	}
	// Some webhooks act only on a create, so try that too. Even a dry run of a
	// create needs a name that is not taken.
	created := withSpec(await.Blank(want), want)
	created.SetName(want.GetName() + "-dry-run")
	created.SetLabels(want.GetLabels())
	created.SetAnnotations(want.GetAnnotations())
	if c.Create(ctx, created, client.DryRunAll) == nil && sameSpec(have, created) {
		return withSpec(want, created)
	}
	return admitted
}

func sameSpec(a, b Object) bool {
	fields, err := differingFields(a, b)
	return err == nil && len(fields) == 0
}

// withSpec returns a copy of obj that has a copy of from's spec.
func withSpec[T Object](obj, from T) T {
	result := clone(obj).(T)
	reflect.ValueOf(result.GetExtensionSpec()).Elem().Set(reflect.ValueOf(clone(from).GetExtensionSpec()).Elem())
	return result
}
