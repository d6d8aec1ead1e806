package flow

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// Progress returns an observer that shows a flow to a person.
//
// Each task gets one line when it has ended, and so does each status that starts
// with "warning: ". A task's error is not shown: print the one from [Graph.Run].
//
// If w is a terminal, the running tasks are redrawn below those lines with their
// time and status, cut to the window's size. Colour is left out when NO_COLOR is
// set. Elsewhere, and when TERM is "dumb", a task that has run for 10 s gets a
// line with its status, and at most every 10 s another if that has changed.
//
// Control characters in names, statuses and errors are replaced. Write errors
// are ignored. Nothing is written, and nothing keeps running, once the flow has
// ended. One observer can show several flows, even at the same time if their
// names differ.
func Progress(w io.Writer) func(Event) {
	if f, ok := w.(interface{ Fd() uintptr }); ok && os.Getenv("TERM") != "dumb" {
		if fd := int(f.Fd()); term.IsTerminal(fd) && understandsEscapes(fd) {
			size := func() (int, int) {
				columns, rows, err := term.GetSize(fd)
				if err != nil || columns <= 0 || rows <= 0 {
					return 80, 24
				}
				return columns, rows
			}
			return (&live{w: w, colour: os.Getenv("NO_COLOR") == "", size: size}).observe
		}
	}

	return (&plain{w: w, running: map[taskKey]*plainTask{}, latest: map[string]Event{}}).observe
}

// describe returns the line that stays for an event, or "" if it needs none. It
// leaves errors out, because the caller of Graph.Run gets them.
func describe(e Event) string {
	var what string
	switch took := shortDuration(e.Elapsed); {
	case isWarning(e):
		what = e.Status
	case e.Kind == TaskEnded && e.State == Skipped:
		what = "skipped"
	case e.Kind == TaskEnded && e.State != Succeeded:
		what = e.State.String() + " after " + took
	case e.Kind == TaskEnded, e.Kind == FlowEnded && e.State == Succeeded && e.Total > 1:
		what = "done in " + took
	case e.Kind == UndoEnded && e.Err != nil:
		what = "undo failed after " + took
	case e.Kind == UndoEnded && e.Undone:
		what = "undone in " + took
	default:
		return ""
	}
	return safetext.Line(cmp.Or(e.Task, e.Flow) + ": " + what)
}

func isWarning(e Event) bool { return e.Kind == TaskStatus && strings.HasPrefix(e.Status, "warning: ") }

// runningTask is what a display knows of a task, or an Undo, that has not ended.
type runningTask struct {
	started Event
	detail  string // its status, or why its last attempt failed
}

// note takes the detail from e, if it has one.
func (t *runningTask) note(e Event) {
	switch {
	case e.Kind == TaskStatus && !isWarning(e):
		t.detail = e.Status
	case e.Kind == TaskRetrying && e.Err != nil:
		t.detail = fmt.Sprintf("attempt %d failed: %s", e.Attempt, firstLine(e.Err))
	}
}

// title names the task, and says how long it has been running.
func (t *runningTask) title(now time.Time) string {
	title := fmt.Sprintf("%s (%s)", t.started.Task, now.Sub(t.started.Time).Truncate(time.Second))
	if t.started.Kind == UndoStarted {
		return "undo " + title
	}
	return title
}
