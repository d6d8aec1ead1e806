package flow

import (
	"container/list"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	frameInterval = 100 * time.Millisecond
	// settleDelay lets a burst of events share one frame.
	settleDelay = 10 * time.Millisecond

	// eraseBelow starts in the second column. From the top left corner, tmux
	// takes it for clearing the screen and saves each frame in the scrollback.
	eraseBelow = "\r \x1b[J\r"
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"

	red, green, yellow, cyan, faint = "31", "32", "33", "36", "2"
)

// live draws on a terminal. Between frames the cursor rests on an empty line
// above the running tasks, so a redraw only ever erases downwards: it cannot eat
// what others have printed, however the window was resized.
type live struct {
	w      io.Writer
	colour bool
	size   func() (columns, rows int)

	mu      sync.Mutex
	flows   int
	running list.List // of *liveTask, oldest first
	byName  map[taskName]*list.Element
	latest  Event
	timer   *time.Timer
	hurried bool // the timer is set to settleDelay
	drawn   bool
}

type taskName struct{ flow, task string }

type liveTask struct {
	title, detail string
	start         time.Time
}

func newLive(w io.Writer, colour bool, size func() (int, int)) *live {
	return &live{w: w, colour: colour, size: size, byName: map[taskName]*list.Element{}}
}

func (l *live) observe(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = e
	name := taskName{e.Flow, e.Task}
	element := l.byName[name]

	switch e.Kind {
	case FlowStarted:
		l.flows++
	case TaskStarted, UndoStarted:
		t := &liveTask{title: e.Task, start: e.Time}
		if e.Kind == UndoStarted {
			t.title = "undo " + t.title
		}
		if element == nil {
			l.byName[name] = l.running.PushBack(t)
		}
	case TaskStatus:
		if element != nil {
			element.Value.(*liveTask).detail = e.Status
		}
	case TaskRetrying:
		if element != nil && e.Err != nil {
			element.Value.(*liveTask).detail = fmt.Sprintf("attempt %d failed: %s", e.Attempt, firstLine(e.Err))
		}
	case TaskEnded, UndoEnded:
		if element != nil {
			l.running.Remove(element)
			delete(l.byName, name)
		}
		l.print(e)
	case FlowEnded:
		l.flows--
		l.print(e)
	}

	switch {
	case l.flows <= 0:
		if l.timer != nil {
			l.timer.Stop()
		}
		l.flows, l.hurried = 0, false
	case l.timer == nil:
		l.timer, l.hurried = time.AfterFunc(settleDelay, l.tick), true
	case !l.hurried:
		l.timer.Reset(settleDelay)
		l.hurried = true
	}
}

// print writes a line that stays.
func (l *live) print(e Event) {
	mark, colour := "✓", green
	switch {
	case e.Kind == UndoEnded && e.Err == nil:
		mark, colour = "↩", yellow
	case e.Kind == UndoEnded, e.State == Failed:
		mark, colour = "✗", red
	case e.State == Canceled:
		mark, colour = "!", yellow
	case e.State == Skipped:
		mark, colour = "-", faint
	}
	line := l.paint(colour, mark) + " " + describe(e) + "\r\n"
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
	// With wrapping off, a character wider than we think cannot add a row.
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
	for e := l.running.Front(); e != nil && len(lines) < rows-2; e = e.Next() {
		t := e.Value.(*liveTask)
		text := fmt.Sprintf("%s (%s)", t.title, now.Sub(t.start).Truncate(time.Second))
		if t.detail != "" {
			text += ": " + t.detail
		}
		lines = append(lines, mark+" "+fit(oneLine(text), columns-3))
	}
	summary := fmt.Sprintf("%d of %d tasks done", l.latest.Done, l.latest.Total)
	if hidden := l.running.Len() - len(lines); hidden > 0 {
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
