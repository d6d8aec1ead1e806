package errs

import "errors"

// Split takes apart joined errors, however deeply they are nested, until each E stands
// alone. A part that holds no E stays whole. Nil has no parts.
func Split[E error](err error) (parts []error) {
	if err == nil {
		return nil
	}
	_, holds := errors.AsType[E](err)
	joined, ok := err.(interface{ Unwrap() []error })
	if !holds || !ok {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		parts = append(parts, Split[E](part)...)
	}
	return parts
}

// All returns every E in the tree of err, where errors.As stops at the first.
func All[E any](err error) (found []E) {
	if match, ok := err.(E); ok {
		found = append(found, match)
	}
	switch err := err.(type) { //nolint:errorlint // this walks the tree itself
	case interface{ Unwrap() error }:
		found = append(found, All[E](err.Unwrap())...)
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = append(found, All[E](inner)...)
		}
	}
	return found
}
