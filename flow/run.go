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

	// UndoTimeout limits the time for all Undos together. Once it is up, the
	// remaining Undos are still called, but with a context that has ended. Zero:
	// 15 minutes.
	UndoTimeout time.Duration
}

// Run runs the graph and returns when every task and Undo that it started has
// returned. A task starts the moment its last dependency ends.
//
// The error is nil if every task succeeded or was skipped. Otherwise it holds a
// [*TaskError] for each failed task, the earliest first, and then one for each
// Undo that failed. Tasks that were only cancelled because another failed are
// left out. If ctx ended the flow early, the error matches ctx's error and its
// cause. Undos get a context that has the values of ctx, but is not cancelled
// with it.
//
// If the graph is malformed, Run starts nothing, sends no event, and returns an
// error that names every fault. The report is never nil.
func (g *Graph) Run(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Name: g.name, Start: time.Now(), Tasks: make([]TaskReport, len(g.tasks))}
	for i, n := range g.tasks {
		report.Tasks[i].Name = n.Name
	}
	if err := g.validate(o); err != nil {
		report.End = report.Start
		return report, err
	}

	r := &run{options: o, report: report, caller: ctx}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	for i := range g.tasks {
		t := &task{Task: &g.tasks[i], report: &report.Tasks[i]}
		for _, dep := range g.dependencies(i) {
			t.after = append(t.after, r.tasks[dep])
			r.tasks[dep].before = append(r.tasks[dep].before, t)
		}
		r.tasks = append(r.tasks, t)
	}

	r.emit(nil, Event{Kind: FlowStarted, State: Running, Time: report.Start})
	r.runAll()
	r.noteInterruption()
	report.CriticalPath = r.criticalPath()
	state := Succeeded
	if len(r.errs) > 0 {
		state = Canceled
		if r.failed {
			state = Failed
		}
		r.undoAll()
	}
	report.End = time.Now()
	r.emit(nil, Event{Kind: FlowEnded, State: state, Time: report.End, Elapsed: report.End.Sub(report.Start), Err: join(r.errs)})
	if state == Succeeded && r.failed { // the observer panicked at that last event
		r.undoAll()
		report.End = time.Now()
	}
	return report, join(r.errs)
}

// run is the state of one Graph.Run. Each task gets a goroutine, which starts
// the task's dependants when it ends. Undoing is the same with the order reversed.
type run struct {
	options    Options
	report     *Report
	caller     context.Context
	ctx        context.Context // the parent of the tasks' contexts, and later of the Undos'
	cancel     context.CancelCauseFunc
	tasks      []*task
	undoing    bool
	goroutines sync.WaitGroup

	mu          sync.Mutex // guards the rest, the tasks and the report
	ready       []*task    // not started, and waiting only for Options.Parallelism
	running     int
	done        int
	lastEnded   *task
	errs        []error
	failed      bool
	interrupted bool // errs has the caller's cancellation
}

// task is the state of a Task in one run.
type task struct {
	*Task
	report        *TaskReport
	after, before []*task // the tasks that it waits for, and those that wait for it
	waitsFor      int     // how many of after have not ended
	releasedBy    *task   // the one of after that ended last
}

// call is one task's Run, with all its attempts, or its Undo. Each has its own
// status, so that a goroutine left behind by Run cannot set that of the Undo.
type call struct {
	*task
	run    *run
	start  time.Time
	status string
	ended  bool
}

// runAll returns when every task that can run has ended.
func (r *run) runAll() {
	r.mu.Lock()
	r.ready = nil
	for _, t := range r.tasks {
		t.waitsFor = len(t.after)
		if t.waitsFor == 0 {
			r.ready = append(r.ready, t)
		}
	}
	r.startReady(time.Now())
	r.mu.Unlock()
	r.goroutines.Wait()
}

func (r *run) startReady(now time.Time) {
	for len(r.ready) > 0 && (r.undoing || r.ctx.Err() == nil) {
		t := r.ready[0]
		switch {
		case r.undoing && (t.Undo == nil || t.report.Attempts == 0):
			r.release(t)
		case t.Skip:
			t.report.Start = now
			r.endTask(t, Skipped, nil, now)
		case r.options.Parallelism > 0 && r.running >= r.options.Parallelism:
			return
		default:
			r.start(&call{task: t, run: r, start: now})
		}
		r.ready = r.ready[1:]
	}
}

func (r *run) start(c *call) {
	kind := UndoStarted
	if !r.undoing {
		kind, c.report.State, c.report.Start, c.report.Attempts = TaskStarted, Running, c.start, 1
	}
	r.emit(c.task, Event{Kind: kind, Time: c.start})
	r.running++
	r.goroutines.Go(func() {
		// If the task calls runtime.Goexit, as t.Fatal does in a test, the
		// assignments below never happen and these values are its result.
		state, err := Failed, errors.New("its goroutine exited without returning")
		defer func() { r.finish(c, state, err) }()
		ctx := context.WithValue(r.ctx, statusKey{}, c.setStatus)
		if r.undoing {
			err = protect(ctx, c.Undo)
		} else {
			state, err = c.attempts(ctx)
		}
	})
}

func (r *run) finish(c *call, state State, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	c.ended = true
	r.running--
	if r.undoing {
		r.endUndo(c, err, now)
	} else {
		r.endTask(c.task, state, err, now)
	}
	r.startReady(now)
}

func (r *run) endTask(t *task, state State, err error, now time.Time) {
	t.report.State, t.report.End, t.report.Err = state, now, err
	r.done++
	if state != Canceled || !r.failed {
		r.lastEnded = t
	}
	switch {
	case err == nil:
		r.release(t)
	case state == Failed:
		r.errs = append(r.errs, &TaskError{Task: t.Name, Err: err})
		r.failed = true
		if !r.options.KeepGoing {
			r.cancel(&wrapError{msg: fmt.Sprintf("canceled because task %q failed", t.Name), causes: []error{context.Canceled}})
		}
	case causedBy(r.caller, err) && (!r.failed || r.options.KeepGoing):
		r.errs = append(r.errs, &TaskError{Task: t.Name, Err: err})
		r.interrupted = true
	}
	r.emit(t, Event{Kind: TaskEnded, Time: now, Elapsed: now.Sub(t.report.Start), Err: err})
}

func (r *run) endUndo(c *call, err error, now time.Time) {
	undone := !errors.Is(err, ErrNothingToUndo)
	if !undone {
		err = nil
	}
	c.report.Undone, c.report.UndoErr = undone, err
	if err != nil {
		r.errs = append(r.errs, &TaskError{Task: c.Name, Undo: true, Err: err})
	}
	r.emit(c.task, Event{Kind: UndoEnded, Time: now, Elapsed: now.Sub(c.start), Err: err, Undone: undone})
	r.release(c.task)
}

// release is called when t has ended. It queues the tasks that were waiting
// only for t.
func (r *run) release(t *task) {
	for _, next := range t.before {
		next.waitsFor--
		if next.waitsFor == 0 {
			r.ready, next.releasedBy = append(r.ready, next), t
		}
	}
}

// noteInterruption adds an error if the caller's context ended the flow early
// and no task's error says so, as when it ended between two tasks.
func (r *run) noteInterruption() {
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
	for _, t := range r.tasks {
		t.after, t.before = t.before, t.after
	}
	r.runAll()
}

// emit fills in the common fields of e and hands it to the observer. While
// tasks are running, the caller must hold mu.
func (r *run) emit(t *task, e Event) {
	if r.options.Observer == nil {
		return
	}
	e.Flow, e.Done, e.Total = r.report.Name, r.done, len(r.tasks)
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	if t != nil {
		e.Task, e.State, e.Attempt = t.Name, t.report.State, t.report.Attempts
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
