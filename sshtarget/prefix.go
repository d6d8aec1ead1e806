package sshtarget

import (
	"bytes"
	"io"
	"io/fs"
	"sync"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// maxLine is the longest line that a [Prefixer] keeps whole.
const maxLine = 64 << 10

// Prefixer merges the output of several machines into one writer, in whole lines
// that each start with "[machine] ". It is made by [NewPrefixer], and is safe for
// concurrent use.
type Prefixer struct {
	mu sync.Mutex
	w  io.Writer
}

// NewPrefixer returns a Prefixer that writes to w.
func NewPrefixer(w io.Writer) *Prefixer {
	return &Prefixer{w: w}
}

// Writer returns a writer for one stream of the named machine. It buffers an
// unfinished line. On Close, or at 64 KiB, it writes that line with a newline
// added.
func (p *Prefixer) Writer(machine string) io.WriteCloser {
	return &lineWriter{out: p, prefix: "[" + safetext.LineWith(machine, ' ') + "] "}
}

type lineWriter struct {
	out    *Prefixer
	prefix string

	line   []byte // guarded by out.mu
	closed bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.out.mu.Lock()
	defer w.out.mu.Unlock()
	if w.closed {
		return 0, fs.ErrClosed
	}
	var lines []byte
	for piece := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(piece, []byte("\n"))
		for room := maxLine - len(w.line); len(text) > room; room = maxLine {
			w.line, text = append(w.line, text[:room]...), text[room:]
			lines = w.endLine(lines)
		}
		w.line = append(w.line, text...)
		if ended {
			lines = w.endLine(lines)
		}
	}
	if len(lines) > 0 {
		if _, err := w.out.w.Write(lines); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (w *lineWriter) endLine(lines []byte) []byte {
	lines = append(append(append(lines, w.prefix...), w.line...), '\n')
	w.line = w.line[:0]
	return lines
}

func (w *lineWriter) Close() error {
	w.out.mu.Lock()
	defer w.out.mu.Unlock()
	w.closed = true
	if len(w.line) == 0 {
		return nil
	}
	_, err := w.out.w.Write(w.endLine(nil))
	return err
}
