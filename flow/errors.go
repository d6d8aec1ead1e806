package flow

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// ErrNothingToUndo is for an Undo to return if it has removed nothing. It counts as
// a success, and [Progress] does not call the task undone.
var ErrNothingToUndo = errors.New("nothing to undo")

// Permanent marks err as one that another attempt will not fix, which stops a
// task's retries. The message stays the same, and [errors.Is] and [errors.As]
// still find err. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// IsPermanent reports whether err, or an error that it wraps, was marked by
// [Permanent]. If err joins several errors, one marked error is enough.
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// TaskError says which task failed. Find it in the error of [Graph.Run] with
// [errors.As].
type TaskError struct {
	// Task is the task's name.
	Task string
	// Undo is true if the task's Undo failed, and false if its Run did.
	Undo bool
	// Err is the cause.
	Err error
}

// Error names the task and the cause.
func (e *TaskError) Error() string {
	if e.Undo {
		return fmt.Sprintf("undo task %q: %v", e.Task, e.Err)
	}
	return fmt.Sprintf("task %q: %v", e.Task, e.Err)
}

// Unwrap returns the cause.
func (e *TaskError) Unwrap() error { return e.Err }

// PanicError is the error of a Run, Undo or Observer that panicked.
type PanicError struct {
	// Value is what was passed to panic.
	Value any
	// Stack is the stack of the goroutine that panicked.
	Stack []byte
}

// Error returns the value on its first line, and then the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack) }

// Unwrap returns Value if that is an error, and nil otherwise.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// wrapError wraps several errors, but has its own message instead of theirs.
type wrapError struct {
	msg    string
	causes []error
}

func (e *wrapError) Error() string   { return e.msg }
func (e *wrapError) Unwrap() []error { return e.causes }

// maxListed keeps the message readable when thousands of tasks fail alike.
const maxListed = 20

// join is like errors.Join, but its message lists at most maxListed errors.
func join(errs []error) error {
	if len(errs) <= 1 {
		return cmp.Or(errs...)
	}
	var lines []string
	for _, err := range errs[:min(len(errs), maxListed)] {
		lines = append(lines, err.Error())
	}
	if more := len(errs) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which the report lists", more))
	}
	return &wrapError{msg: strings.Join(lines, "\n"), causes: errs}
}
