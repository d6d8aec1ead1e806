package link

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strings"

	"github.com/gardenboot/gardenboot/internal/errs"
)

// These are exported by sshtarget, which says what they mean.
var (
	ErrConnectionLost = errors.New("connection lost")
	ErrAuth           = errors.New("login refused")
)

// maxRemoteText limits how much text from a server an error quotes.
const maxRemoteText = 512

// clip shortens text that a server chose. Print the result with %q, as
// it may hold terminal escapes.
func clip(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > maxRemoteText {
		return text[:maxRemoteText] + "..."
	}
	return strings.Clone(text)
}

// clippedError shortens the text of an error that may quote a server.
type clippedError struct{ error }

func (e clippedError) Error() string { return clip(e.error.Error()) }

func (e clippedError) Unwrap() error { return e.error }

// unmarkedError wraps an error that is marked with flow.Permanent, and hides
// that mark. It has no Unwrap method, through which the mark would be found,
// but errors.Is still works.
type unmarkedError struct{ error }

func (e unmarkedError) Is(target error) bool { return errors.Is(e.error, target) }

// addressError says why one address has failed.
type addressError struct {
	addr string
	err  error
}

// dialPrefix matches how a dialer, or a jump host that could not connect, starts its
// message. It has the address, and the rest says nothing about the cause.
var dialPrefix = regexp.MustCompile(`^dial (?:tcp (\S+)|(\S+) through \S+: ssh: rejected): `)

// Error has the address only once.
func (e addressError) Error() string {
	cause := e.err.Error()
	if match := dialPrefix.FindStringSubmatch(cause); match != nil && match[1]+match[2] == e.addr {
		cause = cause[len(match[0]):]
	}
	return e.addr + ": " + cause
}

func (e addressError) Unwrap() error { return e.err }

// causeErrors is errors.Join on one line, to fit a status line.
type causeErrors []error

func (c causeErrors) Unwrap() []error { return c }

func (c causeErrors) Error() string {
	texts := make([]string, len(c))
	for i, err := range c {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

// ContextError returns why the context of an operation has ended. If its Conn
// was closed, that is net.ErrClosed, and does not match context.Canceled.
func ContextError(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, net.ErrClosed) {
		return cause
	}
	return errs.FromContext(ctx)
}
