package safetext

import (
	"bytes"
	"cmp"
	"sync"
)

// DefaultTail is how many bytes a [Tail] keeps if it has no Limit.
const DefaultTail = 32 << 10

// Tail is a writer that keeps the last Limit bytes. It is safe for concurrent
// use, since a Write can outlast a cancelled command.
type Tail struct {
	// Limit is in bytes. Zero: [DefaultTail].
	Limit int

	mu   sync.Mutex
	data []byte
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-cmp.Or(t.Limit, DefaultTail)):] // the dropped start is freed when append reallocates
	return len(p), nil
}

// Bytes returns a copy of what is kept.
func (t *Tail) Bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return bytes.Clone(t.data)
}
