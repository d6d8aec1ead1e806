// Package problems collects what is wrong with a configuration, so that one
// error names all of it.
package problems

import (
	"errors"
	"fmt"
	"strings"
)

// List holds one sentence per problem. The zero value is an empty list.
type List []string

// Addf adds a problem.
func (l *List) Addf(format string, args ...any) {
	*l = append(*l, fmt.Sprintf(format, args...))
}

// Field adds a problem in the form "field: problem".
func (l *List) Field(field, format string, args ...any) {
	*l = append(*l, field+": "+fmt.Sprintf(format, args...))
}

// Require adds a problem unless ok is true.
func (l *List) Require(ok bool, format string, args ...any) {
	if !ok {
		l.Addf(format, args...)
	}
}

// Err returns nil for an empty list, and else an error with one problem a line.
// If kind is not nil, the error wraps it and has it as a heading.
func (l *List) Err(kind error) error {
	switch {
	case len(*l) == 0:
		return nil
	case kind == nil:
		return errors.New(strings.Join(*l, "\n"))
	}
	return fmt.Errorf("%w:\n  %s", kind, strings.Join(*l, "\n  "))
}
