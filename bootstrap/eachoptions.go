package bootstrap

import (
	"context"
	"time"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// EachOption changes how [Each], [Connector.Each] and [Reboot] go through the machines.
type EachOption func(*roll)

// AtOnce works on at most n machines at a time, and protects a quorum. Before the
// work on a machine starts, every other machine that is not being worked on must
// answer. If one does not, or once the work has failed on one, the rest are skipped.
// Work that has started is not interrupted. An n below 1 changes nothing.
//
// The size of the quorum is not known here: choose an n that it can spare.
func AtOnce(n int) EachOption {
	return func(r *roll) {
		if n > 0 {
			r.limit = n
		}
	}
}

// KeepGoing serves every machine that answers, even if others are down or have
// failed. With it, [AtOnce] is only a limit.
func KeepGoing() EachOption { return func(r *roll) { r.keepGoing = true } }

// WaitFor calls check on a machine after its work has succeeded, and again every 2 s
// until it returns nil. Only then is the machine done. If the check does not pass
// within [WaitTimeout], or its error is marked with flow.Permanent, the machine has
// failed. Unless a limit is set, WaitFor implies AtOnce(1).
func WaitFor(check func(context.Context, Machine, *sshtarget.Conn) error) EachOption {
	return func(r *roll) { r.check = check }
}

// WaitTimeout is how long each machine has to pass the check of [WaitFor]. In [Reboot]
// it has as long for each wait before that. Zero means 10 minutes.
func WaitTimeout(d time.Duration) EachOption { return func(r *roll) { r.waitTimeout = d } }

// Only works on the named machines, in that order and once each. A name is resolved
// by [FindMachine], and a wrong one fails the call before any work. With [AtOnce],
// the machines that are not named must still answer. Without names it chooses none,
// which is an error.
func Only(names ...string) EachOption {
	return func(r *roll) { r.names = append([]string{}, names...) }
}

// Results stores a result for each chosen machine in *results, in the order of the
// work. It stores none if the call fails before the machines are known.
func Results(results *[]MachineResult) EachOption { return func(r *roll) { r.resultsOut = results } }

// MachineResult is what became of one machine.
type MachineResult struct {
	// Machine is its name.
	Machine string
	// Outcome says how far the work came.
	Outcome Outcome
	// Err is the cause, unless the work has succeeded.
	Err error
}

// Outcome says how far the work on a machine came.
type Outcome string

// The outcomes of a [MachineResult]. After the last two, the machine is untouched.
const (
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed" // the work, or the check after it
	Unreachable Outcome = "unreachable"
	Skipped     Outcome = "skipped"
)
