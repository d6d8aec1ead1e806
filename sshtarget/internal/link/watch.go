package link

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLoginBytes limits how much a server may send before the login.
	maxLoginBytes = 1 << 20
	// bulkWrite is the size from which a write counts as data. A keepalive or a
	// window update is smaller.
	bulkWrite = 1 << 10
)

// watchedConn is the network connection under a link. It notes signs of life, the
// first read error, and what the server sent first.
type watchedConn struct {
	net.Conn
	slowWrite time.Duration // a write that takes this long had to wait for the peer

	moved    atomic.Bool  // data has passed since keepAlive last looked
	lastRead atomic.Int64 // by the wall clock, which runs on while a laptop sleeps
	loggedIn atomic.Bool
	received atomic.Int64          // bytes before the login
	broken   atomic.Pointer[error] // the first read error

	mu          sync.Mutex
	opening     []byte
	reading     bool
	readStarted chan struct{} // nil unless somebody waits for it
}

func (w *watchedConn) Read(p []byte) (int, error) {
	w.setReading(true)
	n, err := w.Conn.Read(p)
	w.setReading(false)
	if n > 0 {
		w.moved.Store(true)
		w.lastRead.Store(time.Now().UnixNano())
	}
	if !w.loggedIn.Load() {
		err = cmp.Or(w.record(p[:n]), err)
	}
	if err != nil {
		broken := err // a copy, so that only a failed read allocates
		w.broken.CompareAndSwap(nil, &broken)
	}
	return n, err
}

// quietFor returns how long the server has sent nothing.
func (w *watchedConn) quietFor() time.Duration {
	return time.Since(time.Unix(0, w.lastRead.Load())).Abs()
}

func (w *watchedConn) setReading(reading bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = reading
	if w.readStarted != nil {
		close(w.readStarted)
		w.readStarted = nil
	}
}

// nextRead returns nil during a Read, and otherwise a channel that the next one closes.
func (w *watchedConn) nextRead() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.reading && w.readStarted == nil {
		w.readStarted = make(chan struct{})
	}
	return w.readStarted
}

// Write counts a large write as a sign of life if it had to wait and then got
// through. That matters on a slow uplink, where a keepalive is stuck behind the
// upload. A write that returns at once may only have reached a buffer, and
// proves nothing.
func (w *watchedConn) Write(p []byte) (int, error) {
	start := time.Now()
	n, err := w.Conn.Write(p)
	if n >= bulkWrite && time.Since(start) >= w.slowWrite {
		w.moved.Store(true)
	}
	return n, err
}

// record keeps the start of what the server sends before the login, and limits all of it.
func (w *watchedConn) record(p []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.opening = append(w.opening, p[:min(len(p), maxRemoteText-len(w.opening))]...)
	if total := w.received.Add(int64(len(p))); total > maxLoginBytes {
		return fmt.Errorf("the server sent more than %d MiB before the login (is its Banner that long?)", maxLoginBytes>>20)
	}
	return nil
}

// greeting returns the server's first line, and whether it went on to speak SSH.
func (w *watchedConn) greeting() (line string, isSSH bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, _, _ := bytes.Cut(w.opening, []byte("\n"))
	return clip(string(first)), bytes.HasPrefix(w.opening, []byte("SSH-")) || bytes.Contains(w.opening, []byte("\nSSH-"))
}
