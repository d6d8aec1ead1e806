package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// The reasons of a run that has failed for good. They never change.
const (
	ReasonInvalidConfig       = "InvalidConfig"       // the Config is wrong
	ReasonSpecDiffers         = "SpecDiffers"         // the Worker or the Infrastructure differs, and Update is not set
	ReasonNotOwner            = "NotOwner"            // the namespace or the Bastion is somebody else's
	ReasonCloudRefused        = "CloudRefused"        // for its credentials, its quota or a wrong request; see the codes
	ReasonLoginFailed         = "LoginFailed"         // a server has refused our key, or we have refused its host key
	ReasonCheckFailed         = "CheckFailed"         // the machine is not ready for init
	ReasonInitFailed          = "InitFailed"          // to start it again, change Init.RetryID
	ReasonClusterOwnsMachines = "ClusterOwnsMachines" // no machine was deleted or replaced
	ReasonRefused             = "Refused"             // any other cause, which the message names
)

// IsFinal reports whether it is useless to run again until somebody changes the
// Config, the cloud's account or a machine. It takes an error of bootstrap.Run,
// handover.Run or handover.Destroy, also without a [Runner]. Your own tasks can
// return a [flow.Permanent] or a reconcile.TerminalError.
//
// A timeout, an outage and a cluster that is not healthy yet are not final. Nor is a
// right, a CRD or a Secret that the bootstrap cluster lacks, since a controller is
// often installed before those.
func IsFinal(err error) bool { return finalReason(err) != "" }

// finalReason returns "" for an error that may pass.
func finalReason(err error) string {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case err == nil, is(context.Canceled):
		return ""
	case is(handover.ErrInitFailed):
		return ReasonInitFailed
	case is(bootstrap.ErrWorkerDiffers, handover.ErrInfrastructureDiffers):
		return ReasonSpecDiffers
	case is(errNotOwner, bastion.ErrNotOurs):
		return ReasonNotOwner
	case is(bootstrap.ErrInvalidConfig, handover.ErrInvalidConfig, bootstrap.ErrNeedsBastion, bootstrap.ErrUnknownMachine, handover.ErrShootOnly,
		bootstrap.ErrNeedsCheck, handover.ErrInitBreaksNetwork), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return ReasonInvalidConfig
	// The next two also count after a timeout, since the wait has then seen nothing else.
	case slices.ContainsFunc(errs.All[*await.WaitError](err), cloudRefused):
		return ReasonCloudRefused
	case is(sshtarget.ErrAuth, sshtarget.ErrHostKeyMismatch, bootstrap.ErrHostNotVerified):
		return ReasonLoginFailed
	case is(reconcile.TerminalError(nil)):
		return ReasonRefused

	// A guard or a check that got no answer refuses too, but may pass the next time. And
	// a dial through a Bastion that is gone is permanent only within its run.
	case is(context.DeadlineExceeded, sshtarget.ErrConnectionLost, net.ErrClosed, bastion.ErrGone, bastion.ErrHeld), errs.IsForNow(err),
		len(errs.All[*await.RequestError](err)) > 0, len(errs.All[*net.DNSError](err)) > 0:
		return ""
	case is(bootstrap.ErrClusterOwnsMachines):
		return ReasonClusterOwnsMachines
	case is(handover.ErrCheckFailed):
		return ReasonCheckFailed
	case is(bootstrap.ErrManagedCluster, handover.ErrShootMayBeRunning, sshtarget.ErrRemotePermission, sshtarget.ErrTooLarge), flow.IsPermanent(err):
		return ReasonRefused
	}
	return ""
}

// cloudRefused reports whether a wait has ended at an error that a person must fix.
func cloudRefused(wait *await.WaitError) bool {
	return errors.Is(wait.Err, extension.ErrFailed) && wait.LastError != "" || sets.New(wait.Codes()...).HasAny(
		gardencorev1beta1.ErrorInfraUnauthenticated, gardencorev1beta1.ErrorInfraUnauthorized,
		gardencorev1beta1.ErrorInfraQuotaExceeded, gardencorev1beta1.ErrorConfigurationProblem)
}

// Codes returns Gardener's error codes for err, sorted: those that the extensions
// have reported, and ERR_CONFIGURATION_PROBLEM for a Config that is wrong or differs.
func Codes(err error) []gardencorev1beta1.ErrorCode {
	codes := reportedCodes(err)
	if reason := finalReason(err); reason == ReasonInvalidConfig || reason == ReasonSpecDiffers {
		codes = append(codes, gardencorev1beta1.ErrorConfigurationProblem)
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// coder is Gardener's interface for an error with codes.
type coder interface {
	Codes() []gardencorev1beta1.ErrorCode
}

func reportedCodes(err error) (codes []gardencorev1beta1.ErrorCode) {
	for _, coded := range errs.All[coder](err) {
		codes = append(codes, coded.Codes()...)
	}
	return codes
}

func invalid(problem string) error {
	return fmt.Errorf("%w: %s", bootstrap.ErrInvalidConfig, problem)
}
