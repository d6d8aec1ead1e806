package extension

import (
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gardenboot/gardenboot/internal/await"
)

// Object is an extension resource of any kind.
type Object = extensionsv1alpha1.Object

// Outcome is how a request stands.
type Outcome int

// The outcomes.
const (
	Pending Outcome = iota // worth waiting for
	Ready
	Failed // needs a person
)

// Verdict is an [Outcome] and its reasons.
type Verdict struct {
	Outcome                Outcome
	Phase, LastError, Hint string
	Codes                  []gardencorev1beta1.ErrorCode
}

// Baseline is the object as our own write returned it: a status counts only
// once it has moved on from there. The zero value means that we wrote nothing.
type Baseline struct {
	written    bool
	uid        types.UID
	generation int64
	observed   int64
	operation  *gardencorev1beta1.LastOperation
	lastError  *gardencorev1beta1.LastError
}

// BaselineOf returns the baseline for a write that returned obj.
func BaselineOf(obj Object) Baseline {
	status := obj.GetExtensionStatus()
	return Baseline{
		written: true, uid: obj.GetUID(), generation: obj.GetGeneration(), observed: status.GetObservedGeneration(),
		operation: status.GetLastOperation().DeepCopy(), lastError: status.GetLastError().DeepCopy(),
	}
}

// Written reports whether the baseline comes from a write.
func (b Baseline) Written() bool { return b.written }

// covers reports whether obj's status was already there when we wrote.
func (b Baseline) covers(obj Object) bool {
	if !b.written || b.uid != obj.GetUID() {
		return false
	}
	status := obj.GetExtensionStatus()
	return obj.GetGeneration() < b.generation || status.GetObservedGeneration() == b.observed &&
		equality.Semantic.DeepEqual(status.GetLastOperation(), b.operation) &&
		equality.Semantic.DeepEqual(status.GetLastError(), b.lastError)
}

// Judge says whether obj is reconciled. It differs from Gardener's health
// check in three ways: it holds the status against since and never against a
// clock; an error is Failed only if it is current and its code says that no
// retry can help; and an object in deletion is Failed.
func Judge(obj Object, since Baseline) Verdict {
	status := obj.GetExtensionStatus()
	operation := status.GetLastOperation()
	requested, waiting := obj.GetAnnotations()[constants.GardenerOperation]
	unserved := fmt.Sprintf("is an extension of type %q running and serving this class, and does the Cluster %s hold a Shoot that has not failed?",
		obj.GetExtensionSpec().GetExtensionType(), obj.GetNamespace())

	v := describe(obj)
	switch {
	case obj.GetDeletionTimestamp() != nil:
		v.Outcome, v.Phase = Failed, "being deleted"
	case operation == nil && status.GetLastError() == nil:
		v.Hint = unserved
	case waiting && operation != nil && operation.State == gardencorev1beta1.LastOperationStateProcessing:
		// Migrate and restore keep the annotation while they run.
	case waiting:
		v = Verdict{Phase: fmt.Sprintf("the annotation %s=%s has not been picked up", constants.GardenerOperation, requested), Hint: unserved}
	case since.covers(obj) || status.GetObservedGeneration() != obj.GetGeneration():
		if operation == nil || operation.State != gardencorev1beta1.LastOperationStateProcessing {
			v = Verdict{Phase: "the status is from before the last change", Hint: unserved}
			if !since.written {
				v.Hint = fmt.Sprintf("an extension sees a changed spec only with the annotation %s=%s; %s",
					constants.GardenerOperation, constants.GardenerOperationReconcile, unserved)
			}
		}
	case hopeless(obj):
		v.Outcome = Failed
	case status.GetLastError() == nil && operation.State == gardencorev1beta1.LastOperationStateSucceeded:
		v.Outcome = Ready
	}
	return v
}

// Migrating reports whether obj's migration was requested, is running or is
// done. Such an object must not be deployed again: its controller ignores it.
func Migrating(obj Object) bool {
	operation := obj.GetExtensionStatus().GetLastOperation()
	return obj.GetAnnotations()[constants.GardenerOperation] == constants.GardenerOperationMigrate ||
		operation != nil && operation.Type == gardencorev1beta1.LastOperationTypeMigrate
}

// Migrated reports whether obj's migration is done.
func Migrated(obj Object) bool {
	operation := obj.GetExtensionStatus().GetLastOperation()
	return operation != nil && operation.Type == gardencorev1beta1.LastOperationTypeMigrate &&
		operation.State == gardencorev1beta1.LastOperationStateSucceeded
}

// Errored reports whether obj's last finished attempt failed, so that a rerun
// should ask for another one.
func Errored(obj Object) bool {
	status := obj.GetExtensionStatus()
	operation := status.GetLastOperation()
	return status.GetLastError() != nil || operation != nil && slices.Contains([]gardencorev1beta1.LastOperationState{
		gardencorev1beta1.LastOperationStateError, gardencorev1beta1.LastOperationStateFailed, gardencorev1beta1.LastOperationStateAborted,
	}, operation.State)
}

// hopeless reports whether the last attempt ended with a code that no retry
// cures. While an attempt runs, the error is that of the one before.
func hopeless(obj Object) bool {
	status := obj.GetExtensionStatus()
	if operation := status.GetLastOperation(); status.GetLastError() == nil ||
		operation != nil && operation.State == gardencorev1beta1.LastOperationStateProcessing {
		return false
	}
	return slices.ContainsFunc(status.GetLastError().Codes, func(code gardencorev1beta1.ErrorCode) bool {
		return code == gardencorev1beta1.ErrorInfraUnauthenticated || code == gardencorev1beta1.ErrorInfraUnauthorized ||
			code == gardencorev1beta1.ErrorInfraQuotaExceeded || code == gardencorev1beta1.ErrorConfigurationProblem
	})
}

// describe returns a Pending verdict with obj's status as it stands.
func describe(obj Object) Verdict {
	status := obj.GetExtensionStatus()
	v := Verdict{Phase: "no status yet"}
	if operation := status.GetLastOperation(); operation != nil {
		v.Phase = fmt.Sprintf("%s %s", operation.Type, operation.State)
	}
	if lastError := status.GetLastError(); lastError != nil {
		v.LastError, v.Codes = lastError.Description, lastError.Codes
	}
	return v
}

// State returns v for await.Until, with [ErrFailed] if it is Failed.
func (v Verdict) State() (await.State, error) {
	state := await.State{Done: v.Outcome == Ready, Phase: v.Phase, LastError: v.LastError, Hint: v.Hint, Codes: v.Codes}
	if v.Outcome == Failed {
		return state, ErrFailed
	}
	return state, nil
}
