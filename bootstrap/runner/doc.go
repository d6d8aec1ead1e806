// Package runner runs a bootstrap, a handover or a tear-down from a controller's
// Reconcile.
//
// Such a run takes minutes, so a [Runner] does it in the background. Reconcile
// says what it wants, and gets the [Status] at once. The Runner wakes the
// controller when that changes.
//
// Each object has one run at a time. A changed generation or [Request.Revision]
// replaces it, and an init that has started is followed and not started again.
// A failure is tried again after 10 s, and then at pauses of up to 10 minutes,
// unless [IsFinal] says that this is useless.
//
// The ConfigMap gardenboot-owner beside the Worker says which object the namespace
// belongs to, and which run has finished. So a finished run is not repeated, not
// even by the next leader, and neither a second object for the namespace nor a
// second namespace for the object is accepted.
package runner
