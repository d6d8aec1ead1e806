package errs

import (
	"errors"
	"fmt"
	"strings"
)

// This file collects what is wrong with a configuration, so that one
// error names all of it.

// Problems holds one sentence per problem. The zero value is an empty list.
type Problems []string

// Addf adds a problem.
func (l *Problems) Addf(format string, args ...any) {
	*l = append(*l, fmt.Sprintf(format, args...))
}

// Field adds a problem in the form "field: problem".
func (l *Problems) Field(field, format string, args ...any) {
	*l = append(*l, field+": "+fmt.Sprintf(format, args...))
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
		return errors.New(strings.Join(*l, "\n"))
	}
	return fmt.Errorf("%w:\n  %s", kind, strings.Join(*l, "\n  "))
}
