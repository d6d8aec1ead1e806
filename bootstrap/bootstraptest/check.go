package bootstraptest

import "context"

// FailCheck makes one of the handover's checks fail on every machine, and makes
// the machine print reason. All checks pass at first, and an empty reason lets
// this one pass again. The checks are not listed in [Env.Commands].
//
// The check "new-shoot" asks the fake network's name server, which then fails with reason.
func (e *Env) FailCheck(name, reason string) {
	e.failedChecks.Store(name, reason)
}

func (e *Env) checkFailure(name string) string {
	stored, _ := e.failedChecks.Load(name)
	reason, _ := stored.(string)
	return reason
}

func (e *Env) check(name string) Handler {
	return func(ctx context.Context, p *Process) int {
		if reason := e.checkFailure(name); reason != "" {
			return Exit(1, reason)(ctx, p)
		}
		return 0
	}
}
