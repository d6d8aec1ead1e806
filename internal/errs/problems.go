package errs

import (
	"errors"
	"fmt"
)

// This file collects what is wrong with a configuration, so that one
// error names all of it.

// Problems holds one error per problem. The zero value is an empty list.
type Problems []error

// Addf adds a problem. The format is that of fmt.Errorf, so it may have %w.
func (l *Problems) Addf(format string, args ...any) {
	*l = append(*l, fmt.Errorf(format, args...))
}

// Field adds a problem in the form "field: problem".
func (l *Problems) Field(field, format string, args ...any) {
	l.Addf("%s: %w", field, fmt.Errorf(format, args...))
}

// Require adds a problem unless ok is true.
func (l *Problems) Require(ok bool, format string, args ...any) {
	if !ok {
		l.Addf(format, args...)
	}
}

// Err returns nil for an empty list, and else an error with one problem a line.
// If kind is not nil, the error wraps it and has it as a heading.
func (l *Problems) Err(kind error) error {
	switch {
	case len(*l) == 0:
		return nil
	case kind == nil:
		return errors.Join(*l...)
	}
	err := fmt.Errorf("%w:", kind) //nolint:revive,staticcheck // a heading
	for _, problem := range *l {
		err = fmt.Errorf("%w\n  %w", err, problem)
	}
	return err
}
