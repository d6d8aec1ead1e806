package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/go-logr/logr"
	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// keyboard returns standard input if it is a terminal.
func (t *tool) keyboard() (*os.File, bool) {
	file, ok := t.stdin.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}

// typed returns the line that read gets from the keyboard. When ctx ends first,
// the read is left behind, since the process is about to end.
func typed(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	done := make(chan []byte, 1)
	go func() {
		line, _ := read() // no line is an empty answer
		done <- line
	}()
	select {
	case line := <-done:
		return line, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// redraws tells whether progress is redrawn in place.
func (t *tool) redraws() bool {
	file, ok := t.stderr.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && t.logFormat != "json"
}

func (t *tool) observer() func(flow.Event) {
	if t.logFormat != "json" {
		return flow.Progress(t.stderr)
	}
	log := slog.New(slog.NewJSONHandler(t.stderr, nil))
	return func(e flow.Event) {
		fields := []any{"flow", e.Flow, "task", e.Task, "state", e.State.String(), "status", e.Status}
		if e.Err != nil {
			fields = append(fields, "error", errs.ForTool(e.Err))
		}
		log.Info(e.Kind.String(), fields...)
	}
}

// runFlow runs g and shows its progress.
func (t *tool) runFlow(ctx context.Context, g *flow.Graph) error {
	_, err := g.Run(ctx, flow.Options{Observer: t.observer()})
	return err
}

// withStatusLine shows run's status on a terminal, on one line that is gone when
// run returns. It is for commands whose own output matters more than progress.
func (t *tool) withStatusLine(ctx context.Context, what string, run func(context.Context) error) error {
	ctx, erase := t.statusLine(ctx, what)
	defer erase()
	return run(ctx)
}

// statusLine draws the status of the returned context until erase is called.
// A warning gets a line that stays, also if there is no terminal.
func (t *tool) statusLine(ctx context.Context, what string) (_ context.Context, erase func()) {
	var (
		mu            sync.Mutex
		drawn, erased bool
	)
	ctx = flow.WithStatus(ctx, func(status string) {
		mu.Lock()
		defer mu.Unlock()
		if match := warningStatus.FindStringSubmatch(status); match != nil {
			t.notify(safetext.Line(match[1]))
			return
		}
		if erased || !t.redraws() {
			return
		}
		columns, _, _ := term.GetSize(int(t.stderr.(*os.File).Fd())) // 0 if unknown
		columns = cmp.Or(columns, 80)
		if !drawn {
			drawn = true
			// A remote command's last line may lack its newline, and we must not overwrite it. A
			// full line of spaces wraps to a new line only in that case.
			fmt.Fprintf(t.stderr, "%*s", columns, "")
		}
		line := slices.DeleteFunc([]rune(what+": "+status), func(r rune) bool { return !unicode.IsPrint(r) })
		fmt.Fprintf(t.stderr, "\r%.*s\x1b[K", columns-1, string(line))
	})
	return ctx, func() {
		mu.Lock()
		defer mu.Unlock()
		if drawn && !erased {
			fmt.Fprint(t.stderr, "\r\x1b[K")
		}
		erased = true
	}
}

// warningStatus matches a status that is a warning. A flow puts its task's name first.
var warningStatus = regexp.MustCompile(`^(?:[^:]+: )?(warning: .*)`)

// notify writes a line that stays, in the format of the log.
func (t *tool) notify(line string) {
	if t.logFormat == "json" {
		slog.New(slog.NewJSONHandler(t.stderr, nil)).Info(line)
	} else {
		fmt.Fprintln(t.aboveProgress(), line)
	}
}

// aboveProgress returns a writer for whole lines, which stay while progress is
// redrawn below them.
func (t *tool) aboveProgress() io.Writer {
	if !t.redraws() {
		return t.stderr
	}
	return rewriter{t.stderr, func(lines string) string { return "\r \x1b[J\r" + lines }} // clears the screen below the cursor first
}

// bar draws the progress of a transfer on one line.
type bar struct {
	w            io.Writer
	began, drawn time.Time
	done, total  int64
}

func (t *tool) newBar() *bar {
	if !t.redraws() {
		return &bar{w: io.Discard}
	}
	return &bar{w: t.stderr, began: time.Now()}
}

// update shows that done of total bytes are transferred. A negative total is unknown.
func (b *bar) update(done, total int64) {
	b.done, b.total = done, total
	if time.Since(b.drawn) >= 100*time.Millisecond {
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

func (t *tool) logger() logr.Logger {
	o := &slog.HandlerOptions{Level: map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": slog.LevelDebug}[t.logLevel]}
	if t.logFormat == "json" {
		return logr.FromSlogHandler(quietClient{slog.NewJSONHandler(t.stderr, o)})
	}
	return logr.FromSlogHandler(quietClient{slog.NewTextHandler(t.aboveProgress(), o)})
}

// quietClient turns the errors that client-go logs into debug lines. It also returns
// them, so they are either retried or become the command's own failure.
type quietClient struct{ slog.Handler }

func (h quietClient) Handle(ctx context.Context, r slog.Record) error {
	if source := r.Source(); r.Level >= slog.LevelError && source != nil && strings.HasPrefix(source.Function, "k8s.io/") {
		r.Level = slog.LevelDebug
	}
	if !h.Enabled(ctx, r.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h quietClient) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quietClient{h.Handler.WithAttrs(attrs)}
}

func (h quietClient) WithGroup(name string) slog.Handler {
	return quietClient{h.Handler.WithGroup(name)}
}
