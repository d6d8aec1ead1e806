package extension

import (
	"fmt"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
)

// Object is an extension resource of any kind.
type Object = extensionsv1alpha1.Object

// Outcome is what an object's status says about a request.
type Outcome int

// The outcomes.
const (
	Pending Outcome = iota // worth waiting for
	Ready
	Failed // unlikely to succeed until someone acts
)

// Verdict is an [Outcome], and the status that goes with it.
type Verdict struct {
	await.State
	Outcome Outcome
}

// Baseline is the object as our own write returned it. Its status is from
// before that write, so the extension has reacted only once the status differs.
// The zero value means that we wrote nothing.
type Baseline struct{ written Object }

// BaselineOf returns the baseline for a write that returned obj.
func BaselineOf(obj Object) Baseline { return Baseline{clone(obj)} }

// Written reports whether the baseline comes from a write.
func (b Baseline) Written() bool { return b.written != nil }

// hasStatusOf reports whether obj's status was already there when we wrote.
func (b Baseline) hasStatusOf(obj Object) bool {
	if !b.Written() || b.written.GetUID() != obj.GetUID() {
		return false
	}
	then, now := b.written.GetExtensionStatus(), obj.GetExtensionStatus()
	return obj.GetGeneration() < b.written.GetGeneration() || now.GetObservedGeneration() == then.GetObservedGeneration() &&
		equality.Semantic.DeepEqual(now.GetLastOperation(), then.GetLastOperation()) &&
		equality.Semantic.DeepEqual(now.GetLastError(), then.GetLastError())
}

// Judge says whether obj is reconciled. It differs from Gardener's health check
// in three ways. It recognizes an outdated status by comparing it with since,
// and never uses a clock. An error counts as Failed only if it is current and
// has a code for authentication, quota or configuration, or quotes the cloud's
// refusal of a wrong request. And an object that is being deleted is Failed.
func Judge(obj Object, since Baseline) Verdict {
	status := obj.GetExtensionStatus()
	requested, annotated := obj.GetAnnotations()[constants.GardenerOperation]
	unserved := fmt.Sprintf("is an extension of type %q running and serving this class, and does the Cluster %s hold a Shoot that has not failed?",
		obj.GetExtensionSpec().GetExtensionType(), obj.GetNamespace())

	v := describe(obj)
	switch {
	case obj.GetDeletionTimestamp() != nil:
		v.Outcome, v.Phase = Failed, "being deleted"
	case status.GetLastOperation() == nil && status.GetLastError() == nil:
		v.Hint = unserved
	case processing(obj):
		// Keep waiting. Any error in the status is from the previous attempt, and
		// the annotation of a migrate or restore stays while that runs.
	case annotated:
		v.State = await.State{Phase: fmt.Sprintf("the annotation %s=%s has not been picked up", constants.GardenerOperation, requested), Hint: unserved}
	case since.hasStatusOf(obj) || status.GetObservedGeneration() != obj.GetGeneration():
		v.State = await.State{Phase: "the status is from before the last change", Hint: unserved}
		if !since.Written() {
			v.Hint = fmt.Sprintf("an extension sees a changed spec only with the annotation %s=%s; %s",
				constants.GardenerOperation, constants.GardenerOperationReconcile, unserved)
		}
	case v.severe(obj):
		v.Outcome = Failed
	case status.GetLastError() == nil && lastOperation(obj).State == gardencorev1beta1.LastOperationStateSucceeded:
		v.Outcome, v.Done = Ready, true
	}
	return v
}

// lastOperation returns obj's last operation, which is zero if it has none.
func lastOperation(obj Object) gardencorev1beta1.LastOperation {
	return ptr.Deref(obj.GetExtensionStatus().GetLastOperation(), gardencorev1beta1.LastOperation{})
}

func processing(obj Object) bool {
	return lastOperation(obj).State == gardencorev1beta1.LastOperationStateProcessing
}

// Migrating reports whether obj's migration was requested, is running or is
// done. Such an object must not be deployed again: its controller ignores it.
func Migrating(obj Object) bool {
	return obj.GetAnnotations()[constants.GardenerOperation] == constants.GardenerOperationMigrate ||
		lastOperation(obj).Type == gardencorev1beta1.LastOperationTypeMigrate
}

// Migrated reports whether obj's migration is done.
func Migrated(obj Object) bool {
	operation := lastOperation(obj)
	return operation.Type == gardencorev1beta1.LastOperationTypeMigrate && operation.State == gardencorev1beta1.LastOperationStateSucceeded
}

// Errored reports whether obj's last finished attempt failed, so that a rerun
// should ask for another one.
func Errored(obj Object) bool {
	state := lastOperation(obj).State
	return obj.GetExtensionStatus().GetLastError() != nil || state == gardencorev1beta1.LastOperationStateError ||
		state == gardencorev1beta1.LastOperationStateFailed || state == gardencorev1beta1.LastOperationStateAborted
}

// severe reports whether v has an error that needs a person to fix it, unless it
// goes away soon.
func (v Verdict) severe(obj Object) bool {
	kind := obj.GetExtensionSpec().GetExtensionType()
	wrongRequests := slices.Concat(cloud.Of(kind).WrongRequests, cloud.OfDNS(kind).WrongRequests)
	return slices.ContainsFunc(v.Codes, severeCode) ||
		slices.ContainsFunc(wrongRequests, func(text string) bool { return strings.Contains(v.LastError, text) })
}

func severeCode(code gardencorev1beta1.ErrorCode) bool {
	return deniedCode(code) || code == gardencorev1beta1.ErrorInfraQuotaExceeded || code == gardencorev1beta1.ErrorConfigurationProblem
}

// deniedCode reports whether the cloud has refused the credentials.
func deniedCode(code gardencorev1beta1.ErrorCode) bool {
	return code == gardencorev1beta1.ErrorInfraUnauthenticated || code == gardencorev1beta1.ErrorInfraUnauthorized
}

// describe returns a Pending verdict with obj's status as it stands.
func describe(obj Object) Verdict {
	status := obj.GetExtensionStatus()
	v := Verdict{State: await.State{Phase: "no status yet"}}
	if operation := status.GetLastOperation(); operation != nil {
		v.Phase = fmt.Sprintf("%s %s", operation.Type, operation.State)
	}
	if lastError := status.GetLastError(); lastError != nil {
		v.LastError, v.Codes = lastError.Description, lastError.Codes
	}
	return v
}
