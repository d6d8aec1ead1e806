package errs

import (
	"context"
	"errors"
	"fmt"
)

// This file builds the error of a call whose context has ended. Callers
// test for context.Canceled and context.DeadlineExceeded, while people want to
// read the cause, so the error carries both.

// FromContext returns why ctx ended, as an error that matches both ctx.Err() and
// context.Cause(ctx). It is nil if ctx has not ended.
func FromContext(ctx context.Context) error { return WithContext(ctx, context.Cause(ctx)) }

// WithContext makes err match ctx.Err() too, if ctx has ended. Nil stays nil.
func WithContext(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}
