package bootstrap

import (
	"runtime/debug"

	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/flow"
)

// inParallel calls fn for 0 to n-1, at most limit at once, and returns each
// call's error. A panic is that call's error.
func inParallel(n, limit int, fn func(i int) error) []error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error {
			returned := false
			defer func() {
				if value := recover(); !returned { // also after runtime.Goexit
					errs[i] = &flow.PanicError{Value: value, Stack: debug.Stack()}
				}
			}()
			errs[i], returned = fn(i), true
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
