package shell

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// MaxInMemory is the most that a machine can make one call hold.
const MaxInMemory = 64 << 20

// ErrTooLarge is sshtarget.ErrTooLarge.
var ErrTooLarge = errors.New("over the limit of 64 MiB")

// sink passes a session's output to the caller's writer. That writer may be
// nil, slow, failing, or shared by both streams.
type sink struct {
	name     string
	w        io.Writer
	mu       *sync.Mutex // shared by sinks with the same writer
	failed   chan<- error
	steps    atomic.Uint64 // counts the starts and ends of Write, so it is odd during one
	written  atomic.Int64
	detached atomic.Bool
}

func newSinks(stdout, stderr io.Writer, failed chan<- error) (out, errOut *sink) {
	out = &sink{name: "Stdout", w: stdout, mu: new(sync.Mutex), failed: failed}
	errOut = &sink{name: "Stderr", w: stderr, mu: out.mu, failed: failed}
	if !sameWriter(stdout, stderr) {
		errOut.mu = new(sync.Mutex)
	}
	return out, errOut
}

// sameWriter reports whether a and b may be the same writer. If they cannot be
// compared, it says yes.
func sameWriter(a, b io.Writer) bool {
	return a != nil && b != nil && (!reflect.ValueOf(a).Comparable() || a == b)
}

func (s *sink) Write(p []byte) (int, error) {
	s.steps.Add(1)
	defer s.steps.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.detached.Load() {
		return len(p), nil
	}
	n, err := cmp.Or(s.w, io.Discard).Write(p)
	s.written.Add(int64(n))
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	if errors.Is(err, ErrTooLarge) {
		s.failed <- err
	} else if err != nil {
		s.failed <- fmt.Errorf("write to %s: %w", s.name, err)
	}
	return n, err
}

// detach makes the sink discard all later output.
func (s *sink) detach() { s.detached.Store(true) }

func (s *sink) activity() uint64 { return s.steps.Load() }

func (s *sink) silentSince(activity uint64) bool {
	return activity%2 == 0 && s.activity() == activity
}

// Buffer holds up to [MaxInMemory] bytes.
type Buffer struct {
	// Instead tells the user, in the error, what to call for larger output.
	Instead string

	mu   sync.Mutex // a cancelled command's last Write may overlap with Bytes
	data []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data)+len(p) > MaxInMemory {
		return 0, fmt.Errorf("%w: %s to stream it", ErrTooLarge, b.Instead)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// Bytes returns what has been written.
func (b *Buffer) Bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data[:len(b.data):len(b.data)]
}

// maskValues hides the values of env in output. It looks for each line of a
// value separately, since the output may have been cut or indented.
func maskValues(output []byte, env []string) []byte {
	const minSecret = 5 // values such as "1" or "info" would mask too much
	var secrets []string
	for _, entry := range env {
		_, value, _ := strings.Cut(entry, "=")
		for line := range strings.Lines(value) {
			if secret := strings.TrimSpace(line); len(secret) >= minSecret {
				secrets = append(secrets, secret)
			}
		}
	}
	return append([]byte(nil), safetext.Hide(string(output), "***", secrets...)...) // nil if empty
}
