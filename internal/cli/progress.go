package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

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

// waiting is for the commands whose own output matters. It shows a person run's
// status, on one line that is gone when run returns.
func (t *tool) waiting(ctx context.Context, what string, run func(context.Context) error) error {
	if !t.showsPanel() {
		return run(ctx)
	}
	var drawn atomic.Bool
	err := run(flow.WithStatus(ctx, func(status string) {
		columns, _, _ := term.GetSize(int(t.stderr.(*os.File).Fd())) // 0 if unknown
		columns = cmp.Or(columns, 80)
		if !drawn.Swap(true) {
			// A command's last line may lack its newline. A line of spaces wraps only
			// then, and so leaves that text standing.
			fmt.Fprintf(t.stderr, "%*s", columns, "")
		}
		line := slices.DeleteFunc([]rune(what+": "+status), func(r rune) bool { return !unicode.IsPrint(r) })
		fmt.Fprintf(t.stderr, "\r%.*s\x1b[K", columns-1, string(line))
	}))
	if drawn.Load() {
		fmt.Fprint(t.stderr, "\r\x1b[K")
	}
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
	done, total  int64
}

func (t *tool) newBar() *bar {
	if !t.showsPanel() {
		return &bar{w: io.Discard}
	}
	return &bar{w: t.stderr, began: time.Now()}
}

// update takes a negative total for an unknown one.
func (b *bar) update(done, total int64) {
	if b.done, b.total = done, total; time.Since(b.drawn) >= 100*time.Millisecond {
		b.draw()
	}
}

func (b *bar) draw() {
	const width = 30
	b.drawn = time.Now()
	line := fmt.Sprintf("%s, %s/s", size(float64(b.done)), size(float64(b.done)/time.Since(b.began).Seconds()))
	if b.total > 0 {
		percent := int(min(b.done, b.total) * 100 / b.total)
		line = fmt.Sprintf("[%-*s] %3d%% %s", width, strings.Repeat("#", percent*width/100), percent, line)
	}
	fmt.Fprintf(b.w, "\r%s\x1b[K", line)
}

func (b *bar) finish() {
	if !b.drawn.IsZero() {
		b.draw()
		fmt.Fprintln(b.w)
	}
}

func size(bytes float64) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%.0f B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", bytes/(1<<10))
	default:
		return fmt.Sprintf("%.1f MiB", bytes/(1<<20))
	}
}
