package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// ErrInfrastructureDiffers says that the cluster holds another spec under the
// Infrastructure's name. The error shows the differences, and nothing was written.
var ErrInfrastructureDiffers = errors.New("the existing Infrastructure differs")

// DeployInfrastructure deploys [Config.Infrastructure], if set, and waits for it.
// One that matches is not written, except to ask for a retry after an error, and
// one that is migrated, migrating or being restored is left alone.
func (s *Steps) DeployInfrastructure(ctx context.Context) error {
	wanted := s.config.Infrastructure.DeepCopy()
	if wanted == nil {
		return nil
	}
	current, guarded := await.Blank(wanted), false
	setSpec := func(differing extension.Diff) error {
		if err := s.mayChange(current, differing, ErrInfrastructureDiffers); err != nil {
			return err
		}
		if len(differing) > 0 && !guarded {
			return guard.ErrDue
		}
		current.Spec = *wanted.Spec.DeepCopy()
		return nil
	}
	if err := s.deploy(ctx, current, wanted, setSpec); !errors.Is(err, guard.ErrDue) {
		return err
	}
	// The guard reads the deployed Worker, and needs a key only if it has to ask a machine.
	machines := s.config.Bootstrap
	machines.Worker, machines.Prepare = await.Blank(machines.Worker), s.addLogin
	if err := bootstrap.CheckNoCluster(ctx, machines); err != nil {
		return err
	}
	guarded = true
	return s.deploy(ctx, current, wanted, setSpec)
}

func (s *Steps) mayChange(obj extension.Object, differing extension.Diff, refusal error) error {
	if len(differing) == 0 || s.config.Bootstrap.Update {
		return nil
	}
	return fmt.Errorf("%s: %w:%s\nChanging it can replace, cut off or delete machines%w",
		await.Name(obj), refusal, differing, errs.GoOrTool(", so set Bootstrap.Update to do that", ""))
}

// checkChanges refuses an Infrastructure or a Worker that differs from the deployed
// one and may not be changed. Deploying it would fail too, but only after other
// objects have been written.
func (s *Steps) checkChanges(ctx context.Context) error {
	check := func(wanted extension.Object, refusal error) error {
		current := await.Blank(wanted)
		if found, err := s.find(ctx, current); !found {
			return err
		}
		s.assumeUnchanged(wanted, current)
		wanted = extension.Admitted(ctx, s.client, current, wanted)
		if err := extension.CheckUpdate(current, wanted); err != nil && s.config.Bootstrap.Update {
			return err
		}
		differing, _, err := extension.Changes(current, wanted)
		if err := errors.Join(err, s.mayChange(current, differing, refusal)); err != nil || len(differing) == 0 || s.config.Bootstrap.Force {
			return err
		}
		if have, ok := current.(*extensionsv1alpha1.Worker); ok && guard.OnlyAddsMachines(differing.Fields(), have, wanted.(*extensionsv1alpha1.Worker)) {
			return nil
		}
		// Logging in to a machine may need a Bastion, and the preflight writes nothing. So
		// only the objects in the cluster are checked here, and the update itself asks the
		// machine.
		_, err = guard.Judge(ctx, s.client, s.config.Bootstrap.Worker)
		return err
	}
	if wanted := s.config.Infrastructure; wanted != nil {
		if err := check(wanted.DeepCopy(), ErrInfrastructureDiffers); err != nil {
			return err
		}
	}
	return check(s.config.Bootstrap.Worker.DeepCopy(), bootstrap.ErrWorkerDiffers)
}

// assumeUnchanged copies from deployed to wanted the fields that a later phase
// fills in, so that a comparison leaves them out. They are compared when the
// object is deployed.
func (s *Steps) assumeUnchanged(wanted, deployed extension.Object) {
	switch wanted := wanted.(type) {
	case *extensionsv1alpha1.Infrastructure:
		if s.fromShoot {
			wanted.Spec.SSHPublicKey = deployed.(*extensionsv1alpha1.Infrastructure).Spec.SSHPublicKey
		}
	case *extensionsv1alpha1.Worker:
		want, have := &wanted.Spec, deployed.(*extensionsv1alpha1.Worker).Spec
		want.InfrastructureProviderStatus = cmp.Or(want.InfrastructureProviderStatus, have.InfrastructureProviderStatus)
		if s.fromShoot {
			want.SSHPublicKey = have.SSHPublicKey
		}
		for i := range want.Pools {
			if ref := &want.Pools[i].UserDataSecretRef; ref.Name == "" && len(have.Pools) > 0 {
				*ref = have.Pools[0].UserDataSecretRef
			}
		}
	}
}

// deploy brings an extension resource up to date and waits for it. It reads the
// object into current, and calls setSpec before it writes that.
func (s *Steps) deploy(ctx context.Context, current, wanted extension.Object, setSpec func(differing extension.Diff) error) error {
	request, cancel := s.bounded(ctx)
	defer cancel()
	since, err := extension.Deploy(request, s.client, current, func(exists bool) (write bool, err error) {
		var differing extension.Diff
		if exists {
			if differing, write, err = extension.Changes(current, extension.Admitted(request, s.client, current, wanted)); !write {
				return false, err
			}
		}
		copyMetadata(current, wanted)
		return true, setSpec(differing)
	})
	if err != nil {
		return err
	}
	if extension.Migrating(current) {
		flow.Status(ctx, "already migrated")
		return nil
	}
	return extension.Wait(ctx, s.client, current, since, s.config.Timeout)
}
