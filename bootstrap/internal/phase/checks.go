package phase

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/await"
)

// CheckTimeout bounds a check that asks the cluster. It is short, because a
// cluster that never answers is more likely the wrong one than one that is restarting.
const CheckTimeout = 30 * time.Second

// checkRow is one part of the preflight, and the way in which its checks are run.
type checkRow struct {
	id  Check
	run func(context.Context, []func(context.Context) error) error
}

// Check adds checks to a part of the preflight.
func (r *Run) Check(id Check, checks ...func(context.Context) error) {
	if r.checks == nil {
		r.checks = map[Check][]func(context.Context) error{}
	}
	r.checks[id] = append(r.checks[id], checks...)
}

// Preflight makes all checks. It is the work of the phase of that name.
func (r *Run) Preflight(ctx context.Context) error {
	r.postponed = nil
	for _, row := range r.preflight() {
		if err := row.run(ctx, r.checks[row.id]); err != nil {
			return err
		}
	}
	return nil
}

// CheckKindsServed makes the checks that Preflight has postponed. It is the work
// of the phase [KindsServed].
func (r *Run) CheckKindsServed(ctx context.Context) error { return withRetries(ctx, r.postponed) }

// inTurn runs one check after the other, up to the first failure.
func inTurn(ctx context.Context, checks []func(context.Context) error) error {
	for _, check := range checks {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// withRetries runs all checks at once, retries each through a short outage of the
// API server, and reports every failure.
func withRetries(ctx context.Context, checks []func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	errs := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { errs[i] = await.Retry(ctx, check) })
	}
	running.Wait()
	if ctx.Err() != nil {
		return cmp.Or(errs...) // an outage fails every check alike
	}
	return errors.Join(errs...)
}

// askCluster is withRetries for a cluster that may still be empty. If the run is
// going to deploy the CRDs, a check that fails for lack of one is postponed. That is
// safe: without the CRD, there is no object that the run could harm.
func (r *Run) askCluster(ctx context.Context, checks []func(context.Context) error) error {
	if !r.Has(CRDs) {
		return withRetries(ctx, checks)
	}
	var mu sync.Mutex
	var lenient []func(context.Context) error
	for _, check := range checks {
		lenient = append(lenient, func(ctx context.Context) error {
			if err := check(ctx); !await.KindMissing(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			r.postponed = append(r.postponed, check)
			return nil
		})
	}
	return withRetries(ctx, lenient)
}
