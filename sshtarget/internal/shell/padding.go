package shell

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"
)

// maxHold is how long we hold back bytes that may be the start of the mark. It
// cannot be for ever, since the remote program may be waiting for an answer to
// them. Text is never held back: the mark starts with a byte that UTF-8 lacks.
const maxHold = 500 * time.Millisecond

// copyUnpadded copies r to w, up to mark. A sudo that logs output drops the end
// of it, so the script adds the mark and padding; see sudo.sh in package
// remote. With an empty mark, everything is copied.
func copyUnpadded(w io.Writer, r io.Reader, mark string) {
	if mark == "" {
		_, _ = io.Copy(w, r)
		return
	}
	u := &unpadder{w: w, mark: []byte(mark)}
	u.timer = time.AfterFunc(maxHold, u.release)
	defer u.timer.Stop()
	_, _ = io.Copy(u, r)
	u.release()
}

type unpadder struct {
	w     io.Writer
	mark  []byte
	timer *time.Timer

	mu       sync.Mutex
	held     []byte // a start of the mark
	released int    // how much of held w has got anyway
	err      error  // io.EOF after the mark
}

func (u *unpadder) Write(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.timer.Stop() // the time that w takes does not count
	data := slices.Concat(u.held, p)
	end := bytes.Index(data, u.mark)
	if end >= 0 {
		u.pass(data[min(u.released, end):end])
		u.err = io.EOF
		return len(p), u.err
	}
	end = bytes.LastIndexByte(data, u.mark[0]) // the rest of the mark lacks that byte
	if end < 0 || !bytes.HasPrefix(u.mark, data[end:]) {
		end = len(data)
	}
	u.pass(data[min(u.released, end):end])
	u.held, u.released = data[end:], max(0, u.released-end)
	u.timer.Reset(maxHold)
	return len(p), u.err
}

func (u *unpadder) release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.pass(u.held[u.released:])
	u.released = len(u.held)
}

func (u *unpadder) pass(data []byte) {
	if u.err == nil && len(data) > 0 {
		_, u.err = u.w.Write(data)
	}
}
