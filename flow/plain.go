package flow

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

const (
	// quietFor is how long a task may run before a log says what it is waiting
	// for, and the least time between two such lines.
	quietFor = 10 * time.Second
	// statusColumns limits such a line, since a status can quote a server's whole answer.
	statusColumns = 400
)

// plain shows flows in a log, where nothing can be redrawn.
type plain struct {
	w io.Writer

	mu      sync.Mutex
	running map[taskKey]*plainTask
	latest  map[string]Event // of each flow, for its count of ended tasks
}

type taskKey struct{ flow, task string }

type plainTask struct {
	runningTask
	timer *time.Timer
	shown string // the detail in its last line
}

func (p *plain) observe(e Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest[e.Flow] = e
	key := taskKey{e.Flow, e.Task}
	switch t := p.running[key]; {
	case e.Kind == FlowEnded:
		delete(p.latest, e.Flow)
	case t == nil && (e.Kind == TaskStarted || e.Kind == UndoStarted):
		t = &plainTask{runningTask: runningTask{started: e}}
		t.timer = time.AfterFunc(quietFor, func() { p.showWait(key, t) })
		p.running[key] = t
	case t != nil && (e.Kind == TaskEnded || e.Kind == UndoEnded):
		t.timer.Stop()
		delete(p.running, key)
	case t != nil:
		t.note(e)
	}
	if line := describe(e); line != "" {
		p.print(e, line)
	}
}

// showWait says what t is waiting for, unless its last line has said the same.
func (p *plain) showWait(key taskKey, t *plainTask) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running[key] != t { // it has ended while the timer fired
		return
	}
	t.timer.Reset(quietFor)
	if detail := cmp.Or(t.detail, "still running"); detail != t.shown {
		t.shown = detail
		p.print(p.latest[key.flow], fit(safetext.Line(t.title(time.Now())+": "+detail), statusColumns))
	}
}

func (p *plain) print(e Event, line string) {
	_, _ = fmt.Fprintln(p.w, safetext.Fold(fmt.Sprintf("[%d/%d] %s", e.Done, e.Total, line)))
}
