package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

const defaultUndoTimeout = 15 * time.Minute

// Options tune one run. The zero value runs as much at once as the graph allows
// and stops at the first failure.
type Options struct {
	// Parallelism limits how many tasks, or Undos, run at once. Zero: no limit.
	Parallelism int

	// KeepGoing lets a failure stop only the tasks that depend on it. The flow
	// still fails in the end, and its Undos run. False: a failure cancels all.
	KeepGoing bool

	// Observer receives every event in order, one call at a time and none after
	// Run has returned. The flow waits for it, so it should be quick, and it must
	// not call [Status] for a task of this flow. If it panics, it is not called
	// again and the flow fails. Nil: no events.
	Observer func(Event)

	// UndoTimeout bounds all Undos together. Those whose turn comes later are
	// still called, with a context that has ended. Zero: 15 minutes.
	UndoTimeout time.Duration
}

// Run runs the graph and returns when every task and Undo that it started has
// returned. A task starts the moment its last dependency ends.
//
// The error is nil if every task succeeded or was skipped. Otherwise it holds a
// [*TaskError] for each failure, first cause first, and then one for each Undo
// that failed. Tasks that were merely cancelled by another's failure are left
// out. If ctx cut the flow short, the error matches ctx's error and its cause.
// Undos get a context with the values of ctx that outlives its cancellation.
//
// A malformed graph is an error that names every fault, with nothing started and
// no event sent. The report is never nil.
func (g *Graph) Run(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Name: g.name, Start: time.Now(), Tasks: make([]TaskReport, len(g.nodes))}
	for i, n := range g.nodes {
		report.Tasks[i].Name = n.Name
	}
	if err := g.validate(o); err != nil {
		report.End = report.Start
		return report, err
	}

	r := &run{options: o, report: report, caller: ctx, outer: sinkOf(ctx), dependants: g.dependants(), tasks: make([]task, len(g.nodes))}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	for i, n := range g.nodes {
		t := &r.tasks[i]
		*t = task{run: r, index: i, node: n, report: &report.Tasks[i], waitsFor: len(n.after)}
		t.forward.task = t
	}

	r.emit(nil, Event{Kind: FlowStarted, State: Running, Time: report.Start})
	r.drain()
	r.noteInterruption()
	state := Succeeded
	if len(r.errs) > 0 {
		state = Canceled
		if r.failed {
			state = Failed
		}
		r.undoAll()
	}
	report.CriticalPath = r.criticalPath()
	report.End = time.Now()
	r.emit(nil, Event{Kind: FlowEnded, State: state, Time: report.End, Elapsed: report.End.Sub(report.Start), Err: join(r.errs)})
	if state == Succeeded && r.failed { // the observer panicked at that last event
		r.undoAll()
		report.End = time.Now()
	}
	return report, join(r.errs)
}

// run is the state of one Graph.Run. There is no scheduler goroutine: whoever
// ends a task takes mu, releases its dependants and carries on with one of them.
// Undoing is the same walk with the edges reversed.
type run struct {
	options    Options
	report     *Report
	caller     context.Context
	ctx        context.Context // what tasks, and later Undos, derive from
	cancel     context.CancelCauseFunc
	outer      statusSink
	dependants [][]int
	tasks      []task
	undoing    bool
	workers    sync.WaitGroup

	mu          sync.Mutex
	ready       []*task // not started, and waiting for nothing but a free slot
	started     []*task // waiting for a goroutine
	summoned    bool    // a goroutine is on its way to started
	running     int
	done        int
	lastEnded   *task
	errs        []error
	failed      bool
	interrupted bool // errs has the caller's cancellation
}

type task struct {
	run        *run
	index      int
	node       *node
	report     *TaskReport
	waitsFor   int
	releasedBy *task
	forward    call
	undo       *undoCall
}

type undoCall struct {
	call
	start time.Time
}

// drain runs the tasks that wait for nothing, and all that they release.
func (r *run) drain() {
	r.mu.Lock()
	r.ready, r.started = make([]*task, 0, len(r.tasks)), make([]*task, 0, len(r.tasks))
	for i := range r.tasks {
		if t := &r.tasks[i]; t.waitsFor == 0 {
			r.ready = append(r.ready, t)
		}
	}
	r.startReady(time.Now())
	r.summon()
	r.mu.Unlock()
	r.workers.Wait()
}

func (r *run) startReady(now time.Time) {
	for len(r.ready) > 0 && (r.undoing || r.ctx.Err() == nil) {
		t := r.ready[0]
		idle := t.node.Skip || (r.undoing && (t.node.Undo == nil || t.report.Attempts == 0))
		if !idle && r.options.Parallelism > 0 && r.running >= r.options.Parallelism {
			return
		}
		r.ready = r.ready[1:]
		switch {
		case idle && r.undoing:
			r.release(t)
			continue
		case idle:
			t.report.Start = now
			r.endTask(t, Skipped, nil, now)
			continue
		case r.undoing:
			t.undo = &undoCall{call: call{task: t, active: true}, start: now}
			r.emit(t, Event{Kind: UndoStarted, Time: now})
		default:
			t.report.State, t.report.Start, t.report.Attempts = Running, now, 1
			t.forward.active = true
			r.emit(t, Event{Kind: TaskStarted, Time: now})
		}
		r.running++
		r.started = append(r.started, t)
	}
}

// summon makes sure that started tasks get a goroutine. Each new goroutine
// summons the next before it calls its task, so tasks that block all get one,
// while thousands of short ones share a few.
func (r *run) summon() {
	if len(r.started) > 0 && !r.summoned {
		r.summoned = true
		r.workers.Go(r.work)
	}
}

func (r *run) work() {
	var current *task
	defer func() {
		if current != nil { // runtime.Goexit, as from a test's t.Fatal
			r.mu.Lock()
			defer r.mu.Unlock()
			r.finish(current, Failed, errors.New("its goroutine exited without returning"))
			r.summon()
		}
	}()

	r.mu.Lock()
	r.summoned = false
	for len(r.started) > 0 {
		t := r.started[0]
		r.started = r.started[1:]
		r.summon()
		r.mu.Unlock()

		var state State
		var err error
		current = t
		if r.undoing {
			err = protect(t.undo.context(r.ctx), t.node.Undo)
		} else {
			state, err = t.attempts()
		}
		current = nil

		r.mu.Lock()
		r.finish(t, state, err)
	}
	r.mu.Unlock()
}

func (r *run) finish(t *task, state State, err error) {
	now := time.Now()
	r.running--
	if r.undoing {
		r.endUndo(t, err, now)
	} else {
		r.endTask(t, state, err, now)
	}
	r.startReady(now)
}

func (r *run) endTask(t *task, state State, err error, now time.Time) {
	t.forward.active = false
	t.report.State, t.report.End, t.report.Err = state, now, err
	r.done++
	if state != Canceled || !r.failed {
		r.lastEnded = t
	}
	switch {
	case err == nil:
		r.release(t)
	case state == Failed:
		r.errs = append(r.errs, &TaskError{Task: t.node.Name, Err: err})
		r.failed = true
		if !r.options.KeepGoing {
			r.cancel(&wrapError{msg: fmt.Sprintf("canceled because task %q failed", t.node.Name), causes: []error{context.Canceled}})
		}
	case causedBy(r.caller, err) && (!r.failed || r.options.KeepGoing):
		r.errs = append(r.errs, &TaskError{Task: t.node.Name, Err: err})
		r.interrupted = true
	}
	r.emit(t, Event{Kind: TaskEnded, Time: now, Elapsed: now.Sub(t.report.Start), Err: err})
}

func (r *run) endUndo(t *task, err error, now time.Time) {
	t.undo.active = false
	t.report.Undone, t.report.UndoErr = true, err
	if err != nil {
		r.errs = append(r.errs, &TaskError{Task: t.node.Name, Undo: true, Err: err})
	}
	r.emit(t, Event{Kind: UndoEnded, Time: now, Elapsed: now.Sub(t.undo.start), Err: err})
	r.release(t)
}

func (r *run) release(t *task) {
	next := r.dependants[t.index]
	if r.undoing {
		next = t.node.after
	}
	for _, i := range next {
		n := &r.tasks[i]
		if n.waitsFor--; n.waitsFor == 0 {
			r.ready = append(r.ready, n)
			if !r.undoing {
				n.releasedBy = t
			}
		}
	}
}

// noteInterruption records the caller's cancellation when it kept the flow from
// succeeding and no task's error says so.
func (r *run) noteInterruption() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.caller.Err() == nil || r.interrupted || (r.done == len(r.tasks) && len(r.errs) == 0) {
		return
	}
	cause := context.Cause(r.caller)
	r.errs = append(r.errs, &wrapError{
		msg:    fmt.Sprintf("flow %q stopped after %d of %d tasks: %v", r.report.Name, r.done, len(r.tasks), cause),
		causes: []error{cause, r.caller.Err()},
	})
}

func (r *run) undoAll() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.caller), cmp.Or(r.options.UndoTimeout, defaultUndoTimeout))
	defer cancel()
	r.ctx, r.undoing = ctx, true
	for i := range r.tasks {
		r.tasks[i].waitsFor = len(r.dependants[i])
	}
	r.drain()
}

// emit completes e and hands it to the observer. While tasks run, the caller
// holds mu.
func (r *run) emit(t *task, e Event) {
	if r.options.Observer == nil {
		return
	}
	e.Flow, e.Done, e.Total = r.report.Name, r.done, len(r.tasks)
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	if t != nil {
		e.Task, e.State, e.Attempt = t.node.Name, t.report.State, t.report.Attempts
	}
	defer func() {
		if v := recover(); v != nil {
			r.options.Observer, r.failed = nil, true
			r.errs = append(r.errs, fmt.Errorf("flow %q: observer: %w", r.report.Name, &PanicError{Value: v, Stack: debug.Stack()}))
			r.cancel(nil)
		}
	}()
	r.options.Observer(e)
}
