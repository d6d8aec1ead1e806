package bootstrap

import (
	"errors"
	"fmt"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
)

var (
	// ErrInvalidConfig says that the [Config] is wrong. The error names every
	// wrong field, and nothing was created.
	ErrInvalidConfig = errs.GoOrTool("invalid bootstrap.Config", "the flags or files are wrong")
	// ErrWorkerDiffers says that the cluster holds another spec under the
	// Worker's name. The error shows the differences, and nothing was written.
	ErrWorkerDiffers = errors.New("the existing Worker differs")
	// ErrManagedCluster says that preflight refused the cluster because Gardener
	// manages it, or because that could not be ruled out. [Config.AllowManaged]
	// skips the check.
	ErrManagedCluster = errs.GoOrTool("set Config.AllowManaged to skip this check", "skip this check")
	// ErrNeedsBastion says that a machine has only internal addresses, and that
	// the [Config] names no way to reach those.
	ErrNeedsBastion = errs.GoOrTool("set Config.Bastion, or Config.Internal if these addresses can be reached from here", "it needs a Bastion")
	// ErrNotReady says that the task which [AddTo] returned has not succeeded.
	ErrNotReady = errors.New("the Connector is not ready: use it in tasks that come after the ID from AddTo")
	// ErrMachineGone says that a Machine was deleted, has failed or was
	// replaced by another of its name.
	ErrMachineGone = errors.New("the Machine is gone")
	// ErrUnknownMachine says that the [Connector] has no machine of a name.
	ErrUnknownMachine = errors.New("no such machine")
)

// WaitError says why a wait ended without success. Find it with errors.As on a
// *WaitError. The waits of package bastion give it too. It has these members:
//
//	Object    string        // what was awaited
//	Phase     string        // how far it had come
//	LastError string        // the last error that it reported; may be empty
//	Hint      string        // the likely cause; may be empty
//	Waited    time.Duration // how long the wait lasted
//	Err       error         // what ended it, such as context.DeadlineExceeded
//	Codes() []gardencorev1beta1.ErrorCode // Gardener's codes for LastError
type WaitError = await.WaitError

// MachineError says which machine an error belongs to.
type MachineError struct {
	// Machine is the machine's name.
	Machine string
	// Err is the cause. For a panic it is a *flow.PanicError.
	Err error
}

// Error names the machine and the cause.
func (e *MachineError) Error() string { return fmt.Sprintf("machine %s: %v", e.Machine, e.Err) }

// Unwrap returns the cause.
func (e *MachineError) Unwrap() error { return e.Err }

// causesError has the message of its error, and also matches causes in errors.Is
// and errors.As.
type causesError struct {
	error
	causes error
}

func (e causesError) Unwrap() error { return errors.Join(e.error, e.causes) }

// joinMachineErrors joins failures, each under the name of the machine at its index.
func joinMachineErrors(machines []Machine, failures []error) error {
	var named []error
	for i, err := range failures {
		if err != nil {
			named = append(named, &MachineError{Machine: machines[i].Name, Err: err})
		}
	}
	return errors.Join(named...)
}
