package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// Worker deploys, migrates and deletes a Worker resource, with the methods of
// Gardener's DeployWaiter and MigrateWaiter. Each method is safe to repeat and for
// concurrent use. A wait that fails gives a [*WaitError]. Use [NewWorker].
type Worker struct {
	config Config

	mu        sync.Mutex
	since     extension.Baseline         // of our last write
	destroyed *extensionsv1alpha1.Worker // as Destroy left it; nil after any other write
}

// NewWorker checks c and asks the cluster nothing. It uses Client, Worker,
// Update, Force and Timeouts, and the rest only if [CheckNoCluster] has to ask a
// machine. The preflight of [Run] is not part of these steps.
func NewWorker(c Config) (*Worker, error) {
	c = c.withDefaults()
	var v validator
	v.client(c, &extensionsv1alpha1.Worker{})
	v.workerName(c.Worker)
	if c.Worker != nil {
		v.workerSpec(c.Worker)
	}
	v.timeouts(c.Timeouts)
	if err := v.err(); err != nil {
		return nil, err
	}
	return &Worker{config: c}, nil
}

// Deploy creates the Worker if it is missing. One that matches is not written,
// except to ask for a retry after an error. One that differs is
// [ErrWorkerDiffers], unless [Config.Update] is set. An update that does more
// than add machines must pass [CheckNoCluster]. A Worker that is migrated,
// migrating or being restored is left alone.
func (w *Worker) Deploy(ctx context.Context) error {
	if err := w.deploy(ctx, false); !errors.Is(err, guard.ErrDue) {
		return err
	}
	if err := w.checkNoCluster(ctx); err != nil {
		return err
	}
	return w.deploy(ctx, true)
}

func (w *Worker) checkNoCluster(ctx context.Context) error {
	c := w.config
	c.Prepare = nil // Run has called it, and the single steps never do
	return CheckNoCluster(ctx, c)
}

// deploy writes the Worker. guarded says that [CheckNoCluster] has passed. Without
// it, an update that could delete or replace machines is not written, and gives
// guard.ErrDue.
func (w *Worker) deploy(ctx context.Context, guarded bool) error {
	ctx, cancel := context.WithTimeout(ctx, w.config.Timeouts.Worker)
	defer cancel()
	current := w.config.workerKey()
	since, err := extension.Deploy(ctx, w.config.Client, current, func(exists bool) (bool, error) { return w.change(ctx, current, exists, guarded) })
	if err != nil {
		return err
	}
	logr.FromContextOrDiscard(ctx).Info("Deployed Worker", "namespace", current.Namespace, "name", current.Name, "written", since.Written())
	w.wrote(since)
	return nil
}

// change edits current and says whether it must be written.
func (w *Worker) change(ctx context.Context, current *extensionsv1alpha1.Worker, exists, guarded bool) (bool, error) {
	wanted := w.config.Worker.DeepCopy()
	if !exists {
		current.Spec, current.Labels, current.Annotations = wanted.Spec, wanted.Labels, wanted.Annotations
		current.OwnerReferences = wanted.OwnerReferences
		return true, nil
	}
	wanted = extension.Admitted(ctx, w.config.Client, current, wanted)
	if err := extension.CheckUpdate(current, wanted); err != nil && w.config.Update {
		return false, err
	}
	fields, write, err := extension.Changes(current, wanted)
	if len(fields) == 0 {
		return write, err
	}
	if !w.config.Update {
		return false, fmt.Errorf("%s: %w:%s\nChanging it can replace or delete machines%w",
			await.Name(current), ErrWorkerDiffers, fields, errs.GoOrTool(", so set Config.Update to do that, or use Attach", ""))
	}
	if !guarded && !guard.OnlyAddsMachines(fields.Fields(), current, wanted) {
		return false, guard.ErrDue
	}
	current.Spec = wanted.Spec
	current.Labels, current.Annotations = labels.Merge(current.Labels, wanted.Labels), labels.Merge(current.Annotations, wanted.Annotations)
	return true, nil
}

// Wait returns when the Worker is reconciled, migrated or migrating. It fails
// before the timeout only if the Worker is being deleted or gone, may not be read, or
// has reported a code for authentication, authorization, quota or configuration
// for 30 s.
func (w *Worker) Wait(ctx context.Context) error {
	c, current := w.config, w.config.workerKey()
	check := extension.Check(c.Client, current, w.baseline())
	c.Pools = nil // the Worker waits for all of them
	var failure machineFailure
	return await.Until(ctx, c.Client, extension.WaitFor(c.Client, current, c.Timeouts.Worker), func(ctx context.Context) (await.State, error) {
		state, err := check(ctx)
		if state.Done || extension.Migrating(current) {
			return await.State{Done: true}, nil
		}
		if err != nil || current.Status.LastOperation == nil {
			return state, err
		}
		// The reason why a Worker is slow is often on its Machines alone.
		if pools, err := readPools(ctx, c, current); err == nil {
			state.Phase += ", " + pools.progress()
			failure = cmp.Or(pools.failure, failure)
		}
		state.LastError = failure.addTo(state.LastError)
		return state, nil
	})
}

// Migrate asks the extension to release the Worker and keep its machines. It
// does nothing if the Worker is gone or migrated.
func (w *Worker) Migrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.config.Timeouts.Worker)
	defer cancel()
	since, err := extension.Migrate(ctx, w.config.Client, w.config.workerKey())
	w.wrote(since)
	return err
}

// WaitMigrate returns when the Worker is migrated or gone.
func (w *Worker) WaitMigrate(ctx context.Context) error {
	return extension.WaitMigrated(ctx, w.config.Client, w.config.workerKey(), w.baseline(), w.config.Timeouts.Worker)
}

// Destroy requests the deletion of the Worker, and so of its machines, if
// [CheckNoCluster] passes. After [Worker.Migrate] it needs no check, since the machines
// keep running. Remove the Bastion first: Azure cannot delete one without the Worker.
//
// If a pool has an OpenStack server group, Destroy first waits for a running
// reconciliation to end. Otherwise the extension could never delete the machines.
func (w *Worker) Destroy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.config.Timeouts.Cleanup)
	defer cancel()
	current := w.config.workerKey()
	going, err := extension.DeleteIf(ctx, w.config.Client, current, func() bool {
		// If a migration was requested, the extension carries it out before the deletion, so
		// the machines stay.
		return extension.Migrated(current) || current.Annotations[constants.GardenerOperation] == constants.GardenerOperationMigrate
	})
	if err == nil && !going {
		// current has its UID by now, so a Worker that replaces it is left alone.
		err = w.deleteWithMachines(ctx, current)
	}
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.destroyed = current
	return nil
}

func (w *Worker) deleteWithMachines(ctx context.Context, current *extensionsv1alpha1.Worker) error {
	// The wait comes first, so that the guard's answer is fresh when we delete.
	if err := extension.WaitDeletable(ctx, w.config.Client, current, 0); err != nil {
		return err
	}
	if err := w.checkNoCluster(ctx); err != nil {
		return err
	}
	return extension.Delete(ctx, w.config.Client, current)
}

// WaitCleanup returns when the Worker is gone. An error that the Worker reported
// before Destroy does not end the wait.
func (w *Worker) WaitCleanup(ctx context.Context) error {
	w.mu.Lock()
	current := cmp.Or(w.destroyed.DeepCopy(), w.config.workerKey())
	w.mu.Unlock()
	return extension.WaitDeleted(ctx, w.config.Client, current, w.config.Timeouts.Cleanup)
}

func (w *Worker) wrote(since extension.Baseline) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if since.Written() {
		w.since, w.destroyed = since, nil
	}
}

func (w *Worker) baseline() extension.Baseline {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.since
}

func joinNonEmpty(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}
