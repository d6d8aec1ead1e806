package promises_test

import (
	"reflect"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
)

// apidiff does not look inside an alias of an internal type, so this is its baseline.
var _ = It("keeps the members of bootstrap.WaitError", func() {
	members := map[string]reflect.Type{}
	for field := range reflect.TypeFor[bootstrap.WaitError]().Fields() {
		if field.IsExported() {
			members[field.Name] = field.Type
		}
	}
	for method, bound := range reflect.ValueOf(&bootstrap.WaitError{}).Methods() {
		members[method.Name] = bound.Type()
	}
	Expect(members).To(Equal(map[string]reflect.Type{
		"Object":    reflect.TypeFor[string](),
		"Phase":     reflect.TypeFor[string](),
		"LastError": reflect.TypeFor[string](),
		"Hint":      reflect.TypeFor[string](),
		"Waited":    reflect.TypeFor[time.Duration](),
		"Err":       reflect.TypeFor[error](),
		"Error":     reflect.TypeFor[func() string](),
		"Unwrap":    reflect.TypeFor[func() error](),
		"Codes":     reflect.TypeFor[func() []gardencorev1beta1.ErrorCode](),
	}))
})
