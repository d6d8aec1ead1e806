package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	// eachLimit is how many machines are served at once if the caller sets no limit.
	eachLimit = 32
	// answerTimeout is short, because the machines should have booted long ago.
	answerTimeout      = 30 * time.Second
	defaultWaitTimeout = 10 * time.Minute
	checkInterval      = 2 * time.Second
)

// ErrSkipped says that a machine was left untouched, because another one had failed
// or was not ready. [KeepGoing] prevents it.
var ErrSkipped = errors.New("skipped")

// visit is a login to one machine.
type visit struct {
	machine   Machine
	conn      *sshtarget.Conn
	connector *Connector // the owner of conn
}

type visitFunc func(context.Context, visit) error

// roll is one pass over the machines, as [Each], [Connector.Each] and [Reboot] make it.
type roll struct {
	// These are set by the options.
	limit       int
	keepGoing   bool
	check       func(context.Context, Machine, *sshtarget.Conn) error
	waitTimeout time.Duration
	names       []string // nil: all machines
	resultsOut  *[]MachineResult

	work visitFunc
	// ready says whether a machine is well enough for another one to be taken down.
	ready visitFunc
	// reach logs in to a machine, and calls the function if that succeeds.
	reach       func(context.Context, Machine, visitFunc) error
	all, chosen []Machine

	mu      sync.Mutex
	results map[string]MachineResult // an entry without an Outcome is being worked on
	stop    error                    // why no more work may start
}

func newRoll(fn func(context.Context, Machine, *sshtarget.Conn) error, options ...EachOption) *roll {
	r := &roll{
		work:    func(ctx context.Context, v visit) error { return fn(ctx, v.machine, v.conn) },
		ready:   answers,
		results: map[string]MachineResult{},
	}
	for _, option := range options {
		option(r)
	}
	if r.check != nil {
		r.limit = cmp.Or(r.limit, 1)
	}
	r.waitTimeout = cmp.Or(r.waitTimeout, defaultWaitTimeout)
	return r
}

func answers(ctx context.Context, v visit) error {
	return v.conn.Command("sh", remote.CheckArgs("answers", "true")...).Run(ctx)
}

// protectsQuorum reports whether a machine that fails or is down stops the work on the others.
func (r *roll) protectsQuorum() bool { return r.limit > 0 && !r.keepGoing }

// choose decides which of all get the work.
func (r *roll) choose(all []Machine) error {
	r.all = all
	switch {
	case r.waitTimeout < 0:
		return fmt.Errorf("%w: WaitTimeout is negative", ErrInvalidConfig)
	case r.names == nil:
		r.chosen = all
	case len(r.names) == 0:
		return fmt.Errorf("%w: Only names no machine", ErrInvalidConfig)
	}
	for _, name := range r.names {
		m, err := FindMachine(all, name)
		if err != nil {
			return err
		}
		if !slices.Contains(machineNames(r.chosen), m.Name) {
			r.chosen = append(r.chosen, m)
		}
	}
	return nil
}

// run does the work. It returns a [*MachineError] for each chosen machine that has not
// succeeded, and then one for each other machine that has held the work up.
func (r *roll) run(ctx context.Context) []error {
	var (
		running  sync.WaitGroup
		slots    = make(chan struct{}, cmp.Or(r.limit, eachLimit))
		notReady []MachineResult
	)
	for _, m := range r.chosen {
		slots <- struct{}{}
		if r.protectsQuorum() && r.whyStopped(ctx) == nil {
			notReady = r.askOthers(ctx, m)
		}
		if err := r.whyStopped(ctx); err != nil {
			r.record(MachineResult{Machine: m.Name, Outcome: Skipped, Err: err})
			<-slots
			continue
		}
		r.record(MachineResult{Machine: m.Name})
		running.Go(func() {
			r.record(r.attempt(ctx, m, r.workAndCheck))
			<-slots
		})
	}
	running.Wait()
	return r.report(notReady)
}

func (r *roll) whyStopped(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(ctx.Err(), r.stop)
}

func (r *roll) record(result MachineResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.results[result.Machine] = result
	if result.Err != nil && r.protectsQuorum() && r.stop == nil {
		r.stop = fmt.Errorf("%w after the failure on %s", ErrSkipped, result.Machine)
	}
}

// askOthers is called before the work on next. If any other machine that is not being
// worked on is not ready, it stops the roll and returns those machines.
func (r *roll) askOthers(ctx context.Context, next Machine) []MachineResult {
	r.mu.Lock()
	others := slices.DeleteFunc(slices.Clone(r.all), func(m Machine) bool {
		result, started := r.results[m.Name]
		return m.Name == next.Name || started && result.Outcome == ""
	})
	r.mu.Unlock()

	replies := make([]MachineResult, len(others))
	inParallel(len(others), eachLimit, func(i int) error {
		replies[i] = r.attempt(ctx, others[i], func(ctx context.Context, v visit) error {
			return waitUntil(ctx, "it is not ready", answerTimeout, v, r.ready)
		})
		return nil
	})
	notReady := slices.DeleteFunc(replies, func(reply MachineResult) bool { return reply.Err == nil })
	if len(notReady) == 0 || ctx.Err() != nil {
		return nil
	}
	var names []string
	for _, reply := range notReady {
		names = append(names, reply.Machine)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop = cmp.Or(r.stop, fmt.Errorf("%w, since a quorum may be lost without %s", ErrSkipped, strings.Join(names, " and ")))
	return notReady
}

// attempt logs in to m and calls fn. A panic is a failure.
func (r *roll) attempt(ctx context.Context, m Machine, fn visitFunc) MachineResult {
	result := MachineResult{Machine: m.Name, Outcome: Unreachable}
	result.Err = inParallel(1, 1, func(int) error {
		return r.reach(ctx, m, func(ctx context.Context, v visit) error {
			result.Outcome = Failed
			return fn(ctx, v)
		})
	})[0]
	if result.Err == nil {
		result.Outcome = Succeeded
	}
	return result
}

func (r *roll) workAndCheck(ctx context.Context, v visit) error {
	// The work may close the Conn that it gets, and the check still needs one.
	forWork := v
	forWork.conn = v.conn.Borrow()
	defer forWork.conn.Close()
	if err := r.work(ctx, forWork); err != nil || r.check == nil {
		return err
	}
	flow.Status(ctx, "waiting for the check on "+v.machine.Name)
	return waitUntil(ctx, "its check has not passed", r.waitTimeout, v, func(ctx context.Context, v visit) error {
		conn := v.conn.Borrow()
		defer conn.Close()
		return r.check(ctx, v.machine, conn)
	})
}

// waitUntil calls check until it returns nil. If it gives up, the error starts with
// problem, and has the last answer.
func waitUntil(ctx context.Context, problem string, timeout time.Duration, v visit, check visitFunc) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for bounded.Err() == nil {
		switch err := check(bounded, v); {
		case err == nil:
			return nil
		case flow.IsPermanent(err):
			return fmt.Errorf("%s: %w", problem, err)
		case last == nil || bounded.Err() == nil: // an attempt that the timeout cut short says little
			last = err
		}
		await.Sleep(bounded, checkInterval)
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", problem, ctx.Err())
	}
	return causesError{fmt.Errorf("%s after %s: %w", problem, timeout, cmp.Or(last, bounded.Err())), bounded.Err()}
}

// report hands the results to the caller, and returns the errors of the roll.
func (r *roll) report(notReady []MachineResult) []error {
	var failures, held []error
	for _, reply := range notReady {
		if r.results[reply.Machine].Outcome != Skipped { // it was not chosen, or is done
			held = append(held, &MachineError{Machine: reply.Machine, Err: reply.Err})
			continue
		}
		if reply.Outcome == Failed { // only our question has failed, and the machine is untouched
			reply.Outcome = Skipped
		}
		r.results[reply.Machine] = reply
	}
	var results []MachineResult
	for _, m := range r.chosen {
		result := r.results[m.Name]
		results = append(results, result)
		if result.Err != nil {
			failures = append(failures, &MachineError{Machine: m.Name, Err: result.Err})
		}
	}
	if r.resultsOut != nil {
		*r.resultsOut = results
	}
	failures = append(failures, held...)
	if err := errors.Join(failures...); errors.Is(err, ErrSkipped) && !errors.Is(err, ErrNeedsCheck) {
		failures = append(failures, errs.GoOrTool(
			"Remove the cause or, if no quorum is at stake, pass bootstrap.KeepGoing",
			"Remove the cause or, if no quorum is at stake, add --keep-going"))
	}
	return failures
}
