package bootstraptest

import "context"

// FailCheck makes the handover's check of that name fail on every machine, with
// reason as what the machine says. An empty reason lets it pass again, as all do
// at first. The checks are not among [Env.Commands].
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
