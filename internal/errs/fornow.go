package errs

import "errors"

// ForNow marks a refusal that ends by itself, such as that of a check which finds
// other work still under way. The message stays the same. Nil stays nil.
func ForNow(err error) error {
	if err == nil {
		return nil
	}
	return forNowError{err}
}

// IsForNow reports whether err wraps an error that [ForNow] has marked.
func IsForNow(err error) bool {
	_, marked := errors.AsType[forNowError](err)
	return marked
}

type forNowError struct{ error }

func (e forNowError) Unwrap() error { return e.error }
