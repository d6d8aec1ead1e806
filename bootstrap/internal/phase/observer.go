package phase

import "context"

type observerKey struct{}

// WithObserver returns a context in which a run calls ended after each task that has
// succeeded. It is for a caller who must not depend on the names of tasks.
func WithObserver(ctx context.Context, ended func(ID)) context.Context {
	return context.WithValue(ctx, observerKey{}, ended)
}

// observed adds that call to a task of the phase id.
func observed(id ID, run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := run(ctx)
		if ended, ok := ctx.Value(observerKey{}).(func(ID)); ok && err == nil {
			ended(id)
		}
		return err
	}
}
