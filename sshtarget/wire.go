package sshtarget

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLoginBytes bounds all that a server may send before the login.
	maxLoginBytes = 1 << 20
	// bulkWrite is more than a keepalive or a window update takes.
	bulkWrite = 1 << 10
)

// wire is the connection under a link. It notes the signs of life.
type wire struct {
	net.Conn
	heard     func()        // called when the first byte arrives
	slowWrite time.Duration // a write that takes this long had to wait for the peer

	moved    atomic.Bool
	loggedIn atomic.Bool
	broken   atomic.Pointer[error] // the first read error

	mu       sync.Mutex // guards what is kept until the login
	received int
	opening  []byte

	readMu   sync.Mutex
	reading  bool
	nextRead chan struct{} // nil unless somebody waits for it
}

func (w *wire) Read(p []byte) (int, error) {
	w.setReading(true)
	n, err := w.Conn.Read(p)
	w.setReading(false)
	if n > 0 {
		w.moved.Store(true)
		if !w.loggedIn.Load() && w.record(p[:n]) > maxLoginBytes {
			n, err = 0, fmt.Errorf("the server sent more than %d MiB before the login (is its Banner that long?)", maxLoginBytes>>20)
		}
	}
	if err != nil {
		broken := err // a copy, so that only a failed read allocates
		w.broken.CompareAndSwap(nil, &broken)
	}
	return n, err
}

func (w *wire) setReading(reading bool) {
	w.readMu.Lock()
	defer w.readMu.Unlock()
	w.reading = reading
	if w.nextRead != nil {
		close(w.nextRead)
		w.nextRead = nil
	}
}

// idleUntil returns nil during a Read, and otherwise a channel that the next one closes.
func (w *wire) idleUntil() <-chan struct{} {
	w.readMu.Lock()
	defer w.readMu.Unlock()
	if !w.reading && w.nextRead == nil {
		w.nextRead = make(chan struct{})
	}
	return w.nextRead
}

// Write counts it as life when data that had to wait gets through: on a slow
// uplink, a keepalive queues behind the upload. A write that a buffer takes at
// once proves nothing.
func (w *wire) Write(p []byte) (int, error) {
	start := time.Now()
	n, err := w.Conn.Write(p)
	if n >= bulkWrite && time.Since(start) >= w.slowWrite {
		w.moved.Store(true)
	}
	return n, err
}

// record keeps the server's first words and returns how much it has sent.
func (w *wire) record(p []byte) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.received == 0 {
		w.heard()
	}
	w.received += len(p)
	w.opening = append(w.opening, p[:min(len(p), maxRemoteText-len(w.opening))]...)
	return w.received
}

// greeting returns the server's first line, and whether it went on to speak SSH.
func (w *wire) greeting() (line string, isSSH bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, _, _ := bytes.Cut(w.opening, []byte("\n"))
	return clipRemote(string(first)), bytes.HasPrefix(w.opening, []byte("SSH-")) || bytes.Contains(w.opening, []byte("\nSSH-"))
}
