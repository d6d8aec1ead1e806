package flow

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// Progress returns an observer that shows a flow to a person.
//
// If w is a terminal, each ended task gets a line, and below those the running
// tasks are redrawn with their time and status, cut to the window's size. A status
// that starts with "warning: " gets a line that stays. Colour is left out when
// NO_COLOR is set. Elsewhere, and when TERM is "dumb", each event is one plain
// line. An error shows with its first line, which for an attempt that is retried
// is cut to 160 columns.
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

	var mu sync.Mutex
	return func(e Event) {
		if line := describe(e); line != "" {
			mu.Lock()
			defer mu.Unlock()
			_, _ = fmt.Fprintf(w, "[%d/%d] %s\n", e.Done, e.Total, line)
		}
	}
}

// describe returns the line to show for an event, or "" if it needs none.
func describe(e Event) string {
	var what string
	switch e.Kind {
	case FlowStarted, TaskStarted:
		what = "started"
	case TaskStatus:
		what = safetext.Line(e.Status)
	case TaskRetrying:
		what = fmt.Sprintf("attempt %d failed, retrying", e.Attempt)
	case TaskEnded, FlowEnded:
		what = outcome(e)
	case UndoStarted:
		what = "undoing"
	case UndoEnded:
		what = "undone in " + shortDuration(e.Elapsed)
		if e.Err != nil {
			what = "undo failed after " + shortDuration(e.Elapsed)
		}
	}
	if what == "" {
		return ""
	}
	switch {
	case e.Err == nil:
	case e.Kind == TaskRetrying:
		what += ": " + fit(firstLine(e.Err), retryColumns)
	case e.Kind == UndoEnded, e.Kind == TaskEnded && e.State == Failed:
		what += ": " + firstLine(e.Err)
	}
	if e.Task == "" {
		return safetext.Line(e.Flow) + ": " + what
	}
	return safetext.Line(e.Task) + ": " + what
}

func outcome(e Event) string {
	switch e.State {
	case Skipped:
		return "skipped"
	case Succeeded:
		return "done in " + shortDuration(e.Elapsed)
	default:
		return e.State.String() + " after " + shortDuration(e.Elapsed)
	}
}
