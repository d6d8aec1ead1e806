package bootstraptest

import (
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
)

// Kind names the controller of a kind of resource, for [Env.Fail] and [Env.Stall].
type Kind string

// The kinds that have a fake controller.
const (
	Workers         Kind = "Worker"
	Machines        Kind = "Machine"
	Bastions        Kind = "Bastion"
	Infrastructures Kind = "Infrastructure"
	DNSRecords      Kind = "DNSRecord"
)

// fault is a failure that a controller reports, or a stall.
type fault struct {
	kind        Kind
	stall       bool
	description string
	codes       []gardencorev1beta1.ErrorCode
}

func (f *fault) Error() string { return f.description }

// Fail makes each operation on the kind, deletion included, end with this error
// until heal is called, which retries them. For [Machines] it is the creation
// that fails: they are in CrashLoopBackOff, and their Worker reports the error.
//
// Even after a quota or authentication error, a wait goes on for 30 s to 6
// minutes. To save that time, shorten Config.Timeouts or use testing/synctest.
func (e *Env) Fail(kind Kind, description string, codes ...gardencorev1beta1.ErrorCode) (heal func()) {
	return e.inject(&fault{kind: kind, description: description, codes: slices.Clone(codes)})
}

// Stall stops the kind's controller until resume is called. Its objects stay as
// they are: new ones get no status, and deleted ones keep their finalizer.
func (e *Env) Stall(kind Kind) (resume func()) {
	return e.inject(&fault{kind: kind, stall: true})
}

func (e *Env) inject(f *fault) (remove func()) {
	if !slices.Contains([]Kind{Workers, Machines, Bastions, Infrastructures, DNSRecords}, f.kind) {
		e.fail("no controller runs for the kind %q: use one of this package's constants", f.kind)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults = append(e.faults, f)
	return func() {
		e.mu.Lock()
		e.faults = slices.DeleteFunc(e.faults, func(other *fault) bool { return other == f })
		e.mu.Unlock()
		e.cluster.Settle()
	}
}

// findFault returns the kind's latest stall or failure, or nil.
func (e *Env) findFault(kind Kind, stall bool) *fault {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, f := range slices.Backward(e.faults) {
		if f.kind == kind && f.stall == stall {
			return f
		}
	}
	return nil
}

func (e *Env) stalled(kind Kind) bool { return e.findFault(kind, true) != nil }

func (e *Env) failure(kind Kind) error {
	if f := e.findFault(kind, false); f != nil {
		return f
	}
	return nil
}
