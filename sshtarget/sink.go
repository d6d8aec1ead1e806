package sshtarget

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"
	"sync/atomic"
)

// maxInMemory is the most that a machine can make one call hold.
const maxInMemory = 64 << 20

// ErrTooLarge is returned when an output, a file or a listing that a call would
// hold in memory is over 64 MiB. The error names the call that streams it.
var ErrTooLarge = errors.New("over the limit of 64 MiB")

// sink stands between a session and a writer of the caller's.
type sink struct {
	name     string
	w        io.Writer
	turn     *sync.Mutex
	failed   chan<- error
	steps    atomic.Uint64 // odd during a Write
	detached atomic.Bool
}

func newSinks(stdout, stderr io.Writer, failed chan<- error) (out, errOut *sink) {
	out = &sink{name: "Stdout", w: stdout, turn: new(sync.Mutex), failed: failed}
	errOut = &sink{name: "Stderr", w: stderr, turn: out.turn, failed: failed}
	if !sameWriter(stdout, stderr) {
		errOut.turn = new(sync.Mutex)
	}
	return out, errOut
}

// sameWriter errs towards yes for writers that cannot be compared.
func sameWriter(a, b io.Writer) bool {
	return a != nil && b != nil && (!reflect.ValueOf(a).Comparable() || a == b)
}

func (s *sink) Write(p []byte) (int, error) {
	s.steps.Add(1)
	defer s.steps.Add(1)
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.w == nil || s.detached.Load() {
		return len(p), nil
	}
	n, err := s.w.Write(p)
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

// detach keeps later output from the caller's writer.
func (s *sink) detach() { s.detached.Store(true) }

func (s *sink) activity() uint64 { return s.steps.Load() }

func (s *sink) silentSince(activity uint64) bool {
	return activity%2 == 0 && s.activity() == activity
}

// boundedBuffer holds up to maxInMemory bytes.
type boundedBuffer struct {
	instead string // what to call for more

	mu   sync.Mutex // a cancelled command's last Write may overlap with bytes
	data []byte
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data)+len(p) > maxInMemory {
		return 0, fmt.Errorf("%w: %s to stream it", ErrTooLarge, b.instead)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *boundedBuffer) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data[:len(b.data):len(b.data)]
}

// countingWriter counts what a writer of the caller's has taken.
type countingWriter struct {
	w    io.Writer // nil takes everything
	also *tail
	turn *sync.Mutex
	n    atomic.Int64
}

func (c *countingWriter) Write(p []byte) (n int, err error) {
	if c.turn != nil {
		c.turn.Lock()
		defer c.turn.Unlock()
	}
	if n = len(p); c.w != nil {
		n, err = c.w.Write(p)
	}
	if c.n.Add(int64(n)); c.also != nil {
		_, _ = c.also.Write(p[:n])
	}
	return n, err
}
