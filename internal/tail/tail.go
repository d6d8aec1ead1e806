// Package tail keeps the end of a program's output, however long that is.
package tail

import (
	"bytes"
	"cmp"
	"sync"
)

// Buffer is a writer that keeps the last Limit bytes. It is safe for concurrent
// use, since a Write can outlast a cancelled command.
type Buffer struct {
	// Limit is in bytes. Zero: 32 KiB.
	Limit int

	mu   sync.Mutex
	data []byte
}

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	b.data = b.data[max(0, len(b.data)-cmp.Or(b.Limit, 32<<10)):] // the dropped start is freed when append reallocates
	return len(p), nil
}

// Bytes returns a copy of what is kept.
func (b *Buffer) Bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return bytes.Clone(b.data)
}
