package runner

import (
	"fmt"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
)

// State says whether a run has ended, and how.
type State int

// The states of a run. In none of them does Reconcile have to ask for a requeue.
const (
	// Waiting: the run is under way, or will be tried again.
	Waiting State = iota
	// Done: the run has succeeded.
	Done
	// Failed: the run has failed for good, and only a changed [Request] or a restart
	// of the controller starts another. Its Bastion may still be being removed.
	Failed
)

// String returns the constant's name.
func (s State) String() string {
	names := [...]string{"Waiting", "Done", "Failed"}
	if s < 0 || int(s) >= len(names) {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return names[s]
}

// The types of the conditions. They never change.
const (
	// ConditionReady is true once a bootstrap or a handover is done. It says how the
	// run ended, and not whether the cluster is still healthy.
	ConditionReady = "Ready"
	// ConditionMachinesCreated is true once the machines have addresses. Like the
	// next two, it is unknown until the current run has seen that.
	ConditionMachinesCreated = "MachinesCreated"
	// ConditionMachinesReached is true once the run has logged in to each machine.
	ConditionMachinesReached = "MachinesReached"
	// ConditionInitSucceeded is true once init has succeeded. A bootstrap lacks it.
	ConditionInitSucceeded = "InitSucceeded"
)

// The reasons of a run that has not failed for good. They never change.
const (
	ReasonPending   = "Pending"   // the run has not come this far
	ReasonRunning   = "Running"   // a bootstrap or a handover is under way
	ReasonDeleting  = "Deleting"  // a tear-down is under way
	ReasonRetrying  = "Retrying"  // an attempt has failed, and another follows or runs
	ReasonSucceeded = "Succeeded" // the condition is true
	ReasonDeleted   = "Deleted"   // the tear-down is done
)

// Status is the state of a run at one moment.
type Status struct {
	// State says whether the run has ended.
	State State
	// Conditions start with [ConditionReady]. They are empty until the Runner has
	// found out whether the run has finished before. Their messages are for people,
	// and leave out the output of commands and the Secrets that the run has seen.
	Conditions []metav1.Condition
	// Codes are Gardener's codes for Err; see [Codes].
	Codes []gardencorev1beta1.ErrorCode
	// Err is why the last attempt failed, for errors.Is and errors.As. Its text may
	// quote a command's output, so keep it out of the owner's status.
	Err error
}

// SetConditions merges the conditions into an object's, and reports whether that
// has changed them.
func (s Status) SetConditions(conditions *[]metav1.Condition) (changed bool) {
	for _, condition := range s.Conditions {
		changed = meta.SetStatusCondition(conditions, condition) || changed
	}
	return changed
}

// stage is a condition that becomes true when a phase has ended.
type stage struct {
	condition string
	phase     phase.ID
}

func stages() []stage {
	return []stage{{ConditionMachinesCreated, phase.Machines}, {ConditionMachinesReached, phase.Logins}, {ConditionInitSucceeded, phase.Init}}
}

func (j *job) status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	p := j.progress
	s := Status{State: p.state, Codes: Codes(p.err), Err: p.err}
	if !p.begun {
		return s
	}
	add := func(kind string, status metav1.ConditionStatus, reason string) {
		s.Conditions = append(s.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, ObservedGeneration: j.generation})
	}
	switch {
	case p.state == Failed:
		add(ConditionReady, metav1.ConditionFalse, finalReason(p.err))
	case p.state == Done && j.deleting:
		add(ConditionReady, metav1.ConditionFalse, ReasonDeleted)
		for _, stage := range stages() {
			add(stage.condition, metav1.ConditionFalse, ReasonDeleted)
		}
	case p.state == Done:
		add(ConditionReady, metav1.ConditionTrue, ReasonSucceeded)
	case p.err != nil:
		add(ConditionReady, metav1.ConditionFalse, ReasonRetrying)
	case j.deleting:
		add(ConditionReady, metav1.ConditionFalse, ReasonDeleting)
	default:
		add(ConditionReady, metav1.ConditionFalse, ReasonRunning)
	}
	s.Conditions[0].Message = j.message(p)
	for i, stage := range j.stages {
		switch {
		case i < p.reached:
			add(stage.condition, metav1.ConditionTrue, ReasonSucceeded)
		case stage.phase == phase.Init && s.Conditions[0].Reason == ReasonInitFailed:
			add(stage.condition, metav1.ConditionFalse, ReasonInitFailed)
		default:
			add(stage.condition, metav1.ConditionUnknown, ReasonPending)
		}
	}
	return s
}

func (j *job) message(p progress) string {
	var parts []string
	for _, task := range p.tasks {
		parts = append(parts, strings.TrimSuffix(task.Task+": "+task.Status, ": "))
	}
	if p.err != nil && p.state == Waiting {
		parts = append(parts, "the last attempt failed: "+withoutOutput(p.err))
	} else if p.err != nil {
		parts = append(parts, withoutOutput(p.err))
	}
	if p.leftErr != nil {
		parts = append(parts, "a Bastion may be left: "+withoutOutput(p.leftErr))
	}
	return j.secrets.clean(strings.Join(parts, "; "))
}
