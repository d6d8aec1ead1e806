package flow

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

const (
	frameInterval = 100 * time.Millisecond
	// settleDelay is the pause between an event and the redraw, so that a burst
	// of events is drawn only once.
	settleDelay = 10 * time.Millisecond

	// eraseBelow erases from the cursor's line to the end of the screen. It first
	// moves to the second column: tmux treats an erase from the top left corner
	// as clearing the screen, and would save each frame in the scrollback.
	eraseBelow = "\r \x1b[J\r"
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"

	red, green, yellow, cyan, faint = "31", "32", "33", "36", "2"
)

// live shows the running tasks on a terminal, and redraws that list (a frame)
// as they change. Between frames the cursor rests on an empty line above the
// list, and a redraw erases only downwards from there. So it cannot erase what
// others have printed, even after the window was resized.
type live struct {
	w      io.Writer
	colour bool
	size   func() (columns, rows int)

	mu      sync.Mutex
	flows   int            // how many have started and not ended
	running []*runningTask // oldest first
	latest  Event
	timer   *time.Timer // draws the next frame
	hurried bool        // the timer is set to settleDelay
	drawn   bool        // a frame is on the screen
}

func (l *live) observe(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = e
	isTask := func(t *runningTask) bool { return t.started.Task == e.Task && t.started.Flow == e.Flow }
	switch i := slices.IndexFunc(l.running, isTask); {
	case e.Kind == FlowStarted:
		l.flows++
	case e.Kind == FlowEnded:
		l.flows = max(0, l.flows-1)
		l.erase()
	case e.Kind == TaskEnded, e.Kind == UndoEnded:
		l.running = slices.DeleteFunc(l.running, isTask)
	case i < 0 && (e.Kind == TaskStarted || e.Kind == UndoStarted):
		l.running = append(l.running, &runningTask{started: e})
	case i >= 0:
		l.running[i].note(e)
	}
	if line := describe(e); line != "" {
		l.print(e, line)
	}

	if l.timer == nil {
		l.timer = time.AfterFunc(settleDelay, l.tick)
	}
	if l.flows == 0 {
		l.timer.Stop()
	} else if !l.hurried {
		l.timer.Reset(settleDelay)
	}
	l.hurried = l.flows > 0
}

// erase takes the frame off the screen.
func (l *live) erase() {
	if l.drawn {
		_, _ = io.WriteString(l.w, eraseBelow)
		l.drawn = false
	}
}

// print writes a line that stays on the screen: a warning, or the result of a
// task or flow.
func (l *live) print(e Event, line string) {
	mark, colour := "✓", green
	switch {
	case e.Kind == UndoEnded && e.Err == nil:
		mark, colour = "↩", yellow
	case e.Kind == UndoEnded, e.State == Failed:
		mark, colour = "✗", red
	case e.State == Canceled, e.Kind == TaskStatus:
		mark, colour = "!", yellow
	case e.State == Skipped:
		mark, colour = "-", faint
	}
	line = l.paint(colour, mark) + " " + line + "\r\n"
	if l.drawn {
		line, l.drawn = eraseBelow+line, false
	}
	_, _ = io.WriteString(l.w, line)
}

func (l *live) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flows == 0 {
		return
	}
	l.hurried = false
	l.timer.Reset(frameInterval)

	lines := l.frame(time.Now())
	if len(lines) == 0 {
		return
	}
	// Turn line wrapping off. Otherwise a character that is wider than we
	// estimate could add a row, and the cursor would not move up far enough.
	_, _ = fmt.Fprintf(l.w, "%s%s\r\n%s%s\r\x1b[%dA", eraseBelow, wrapOff, strings.Join(lines, "\r\n"), wrapOn, len(lines))
	l.drawn = true
}

// frame returns the running tasks and a summary, in fewer rows than the window has.
func (l *live) frame(now time.Time) []string {
	columns, rows := l.size()
	if rows < 2 || columns < 4 {
		return nil
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	mark := l.paint(cyan, string(spinner[now.UnixMilli()/frameInterval.Milliseconds()%int64(len(spinner))]))

	var lines []string
	for _, t := range l.running[:min(len(l.running), rows-2)] {
		text := t.title(now)
		if t.detail != "" {
			text += ": " + t.detail
		}
		lines = append(lines, mark+" "+fit(safetext.Line(text), columns-3))
	}
	summary := fmt.Sprintf("%d of %d tasks done", l.latest.Done, l.latest.Total)
	if hidden := len(l.running) - len(lines); hidden > 0 {
		summary += fmt.Sprintf(", %d more running", hidden)
	}
	return append(lines, "  "+l.paint(faint, fit(summary, columns-3)))
}

func (l *live) paint(colour, s string) string {
	if !l.colour {
		return s
	}
	return "\x1b[" + colour + "m" + s + "\x1b[0m"
}
