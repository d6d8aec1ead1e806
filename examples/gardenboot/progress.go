package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/flow"
)

// keyboard returns standard input if a person is there.
func (t *tool) keyboard() (*os.File, bool) {
	file, ok := t.stdin.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}

// showsPanel tells whether progress is redrawn in place.
func (t *tool) showsPanel() bool {
	file, ok := t.stderr.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && t.logFormat != "json"
}

func (t *tool) observer() func(flow.Event) {
	if t.logFormat != "json" {
		return flow.Progress(t.stderr)
	}
	log := slog.New(slog.NewJSONHandler(t.stderr, nil))
	return func(e flow.Event) {
		log.Info(e.Kind.String(), "flow", e.Flow, "task", e.Task, "state", e.State.String(), "status", e.Status, "error", e.Err)
	}
}

// quietObserver is for the commands whose own output matters: it shows progress
// only to a person who waits for it.
func (t *tool) quietObserver() func(flow.Event) {
	if !t.showsPanel() {
		return nil
	}
	observe := flow.Progress(t.stderr)
	return func(e flow.Event) {
		if e.State != flow.Skipped {
			observe(e)
		}
	}
}

// step shows one slow call as a flow of its own.
func step(ctx context.Context, observer func(flow.Event), name string, run func(context.Context) error) error {
	g := flow.New("gardenboot")
	g.Add(flow.Task{Name: name, Run: run})
	_, err := g.Run(ctx, flow.Options{Observer: observer})
	return err
}

// abovePanel returns a writer for whole lines, which stay while progress is
// redrawn below them.
func (t *tool) abovePanel() io.Writer {
	if !t.showsPanel() {
		return t.stderr
	}
	return panelEraser{t.stderr}
}

type panelEraser struct{ w io.Writer }

func (e panelEraser) Write(p []byte) (int, error) {
	if _, err := e.w.Write(append([]byte("\r \x1b[J\r"), p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// bar draws the progress of a transfer on one line.
type bar struct {
	w            io.Writer
	began, drawn time.Time
}

func (t *tool) newBar() *bar {
	if !t.showsPanel() {
		return &bar{w: io.Discard}
	}
	return &bar{w: t.stderr, began: time.Now()}
}

// update takes a negative total for an unknown one.
func (b *bar) update(done, total int64) {
	const width, mebibyte = 30, 1 << 20
	if time.Since(b.drawn) < 100*time.Millisecond && done != total {
		return
	}
	b.drawn = time.Now()
	line := fmt.Sprintf("%.1f MiB, %.1f MiB/s", float64(done)/mebibyte, float64(done)/mebibyte/time.Since(b.began).Seconds())
	if total > 0 {
		percent := int(min(done, total) * 100 / total)
		line = fmt.Sprintf("[%-*s] %3d%% %s", width, strings.Repeat("#", percent*width/100), percent, line)
	}
	fmt.Fprintf(b.w, "\r%s\x1b[K", line)
}

func (b *bar) finish() {
	if !b.drawn.IsZero() {
		fmt.Fprintln(b.w)
	}
}
