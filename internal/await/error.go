package await

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// WaitError says why a wait ended without success, and what was last seen.
type WaitError struct {
	// Object is what was awaited, such as "Worker shoot--a--b/b".
	Object string
	// Phase is how far it had come; empty if it was never read.
	Phase string
	// LastError is the last error that the object reported, or that kept it
	// from being read; empty if there was none.
	LastError string
	// Hint is the likely cause or the next step; empty if there is none.
	Hint string
	// Waited is how long the wait lasted.
	Waited time.Duration
	// Err is what ended the wait. It matches context.DeadlineExceeded after
	// a timeout and context.Canceled after a cancellation.
	Err error

	codes []gardencorev1beta1.ErrorCode
}

// Error says what ended the wait. Below that, the phase, the last error and the
// hint each have a line.
func (e *WaitError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "wait for %s: %v", e.Object, e.Err)
	if waited := e.Waited.Round(time.Second); waited > 0 && strings.HasSuffix(b.String(), context.DeadlineExceeded.Error()) {
		fmt.Fprintf(&b, " after %s", waited)
	} else if waited > 0 {
		fmt.Fprintf(&b, " (after %s)", waited)
	}
	// A last error has several lines if several machines have failed.
	lastError := strings.ReplaceAll(strings.TrimSpace(e.LastError), "\n", "\n  ")
	if strings.Contains(lastError, "\n") {
		lastError = "last error:\n  " + lastError
	} else if lastError != "" {
		lastError = "last error: " + lastError
	}
	if len(e.codes) > 0 {
		lastError += fmt.Sprintf(" %s", e.codes)
	}
	for line := range strings.Lines(e.Phase + "\n" + lastError + "\n" + e.Hint) {
		switch text := oneLine(line); {
		case text == "":
		case strings.HasPrefix(line, "  "):
			b.WriteString("\n    " + text)
		default:
			b.WriteString("\n  " + text)
		}
	}
	return b.String()
}

// Unwrap returns Err.
func (e *WaitError) Unwrap() error { return e.Err }

// Codes returns Gardener's error codes for LastError. It makes a WaitError a
// Coder, so that Gardener's ExtractErrorCodes finds them.
func (e *WaitError) Codes() []gardencorev1beta1.ErrorCode { return slices.Clone(e.codes) }

// longWord matches what is long enough to be a line of a private key.
var longWord = regexp.MustCompile(`[\w+/=-]{48,}`)

// keysIn returns the parts of text that may be private keys: long runs of
// standard base64. A webhook or a cloud API may quote the Secret or the user
// data that it was sent, with the keys in them. Names, hex digests and URL-safe
// tokens are not among the results.
func keysIn(text string) safetext.Secrets {
	return slices.DeleteFunc(longWord.FindAllString(text, -1), func(word string) bool {
		return strings.ContainsAny(word, "-_") || word == strings.ToLower(word)
	})
}

func hideKeys(text string) string { return keysIn(text).Text(text) }

func oneLine(text string) string { return strings.Join(strings.Fields(safetext.Line(text)), " ") }
