package sshtarget

import (
	"errors"
	"strings"
)

var (
	// ErrConnectionLost means that the link broke or fell silent, or that the
	// server closed a running command's session. Whether an operation that was in
	// flight took effect is unknown. The next one redials if it must.
	ErrConnectionLost = errors.New("connection lost")

	// ErrHostKeyMismatch means that the server did not prove to be the machine
	// that [Config.HostKeys] trusts. No login was tried.
	ErrHostKeyMismatch = errors.New("host key mismatch")

	// ErrAuth means that the server accepted none of [Config.Signers], or turned
	// the account away, as PAM does while a machine boots.
	ErrAuth = errors.New("login refused")

	// ErrRemotePermission means that the machine denied a write, a sync, a download
	// or a job the access to a path, which [Conn.Sudo] may cure. Such an error also
	// matches fs.ErrPermission, but so does one about a local file.
	ErrRemotePermission = errors.New("permission denied on the machine")
)

// maxRemoteText bounds what an error repeats of a server's words.
const maxRemoteText = 512

// clipRemote shortens text that a server chose. Print the result with %q, as
// it may hold terminal escapes.
func clipRemote(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > maxRemoteText {
		return text[:maxRemoteText] + "..."
	}
	return strings.Clone(text)
}

// clippedError shortens the text of an error that may quote a server.
type clippedError struct{ error }

func (e clippedError) Error() string { return clipRemote(e.error.Error()) }
func (e clippedError) Unwrap() error { return e.error }

// unmarkedError hides the mark of flow.Permanent. It has no Unwrap, through
// which the mark would show, and still answers errors.Is.
type unmarkedError struct{ error }

func (e unmarkedError) Is(target error) bool { return errors.Is(e.error, target) }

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
