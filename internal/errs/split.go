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
