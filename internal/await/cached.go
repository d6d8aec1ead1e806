package await

import (
	"reflect"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// UncachedRemedy tells the user of a manager how to get a client without a cache.
const UncachedRemedy = "use client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme()})"

// Cached reports whether c reads from a cache, as a manager's client does. Such a
// client hangs unless it may list and watch each kind, and a guard must not judge by
// its stale answers.
//
// controller-runtime has no call for this, and a trial read would leave an informer
// behind. So Cached looks at the client's fields. It sees through the wrappers of
// controller-runtime, and takes any other for uncached.
func Cached(c client.Client) bool { return hasCache(reflect.ValueOf(c)) }

func hasCache(v reflect.Value) bool {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	clientType := reflect.TypeFor[client.Client]()
	if v.Kind() != reflect.Struct || !strings.HasPrefix(v.Type().PkgPath(), clientType.PkgPath()) {
		return false
	}
	for i := range v.NumField() {
		field, value := v.Type().Field(i), v.Field(i)
		isCache := field.Name == "cache" && field.Type == reflect.TypeFor[client.Reader]()
		if isCache && !value.IsNil() || field.Type.Implements(clientType) && hasCache(value) {
			return true
		}
	}
	return false
}
