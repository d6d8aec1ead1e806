package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// ErrInfrastructureDiffers says that the cluster holds another spec under the
// Infrastructure's name. The error names the fields, and nothing was written.
var ErrInfrastructureDiffers = errors.New("the existing Infrastructure differs")

// DeployInfrastructure deploys [Config.Infrastructure], if set, and waits for it.
// One that matches is not written, except to ask for a retry after an error, and
// one that is migrated, migrating or being restored is left alone.
func (s *Steps) DeployInfrastructure(ctx context.Context) error {
	wanted := s.config.Infrastructure.DeepCopy()
	if wanted == nil {
		return nil
	}
	current := &extensionsv1alpha1.Infrastructure{ObjectMeta: s.meta(wanted.Name)}
	return s.deploy(ctx, current, wanted, func(differing []string) error {
		if err := s.mayChange(current, differing, ErrInfrastructureDiffers); err != nil {
			return err
		}
		current.Spec = *wanted.Spec.DeepCopy()
		return nil
	})
}

func (s *Steps) mayChange(obj extension.Object, differing []string, refusal error) error {
	if len(differing) == 0 || s.config.Bootstrap.Update {
		return nil
	}
	return fmt.Errorf("%s: %w in %s; changing it can replace, cut off or delete machines, so set Bootstrap.Update to do that",
		await.Name(obj), refusal, strings.Join(differing, ", "))
}

// checkChanges finds the refusals of later steps, before the companions are written.
func (s *Steps) checkChanges(ctx context.Context) error {
	check := func(current, wanted extension.Object, refusal error) error {
		if err := extension.CheckUpdate(current, wanted); err != nil && s.config.Bootstrap.Update {
			return err
		}
		differing, _, err := extension.Changes(current, wanted)
		return errors.Join(err, s.mayChange(current, differing, refusal))
	}
	if wanted := s.config.Infrastructure; wanted != nil {
		current := &extensionsv1alpha1.Infrastructure{ObjectMeta: s.meta(wanted.Name)}
		found, err := await.Find(ctx, s.client, current)
		if found {
			err = check(current, wanted, ErrInfrastructureDiffers)
		}
		if err != nil {
			return err
		}
	}
	wanted := s.config.Bootstrap.Worker.DeepCopy()
	current := &extensionsv1alpha1.Worker{ObjectMeta: s.meta(wanted.Name)}
	if found, err := await.Find(ctx, s.client, current); !found {
		return err
	}
	wanted.Spec.InfrastructureProviderStatus = cmp.Or(wanted.Spec.InfrastructureProviderStatus, current.Spec.InfrastructureProviderStatus)
	return check(current, wanted, bootstrap.ErrWorkerDiffers)
}

// deploy reads into current, and calls setSpec if it is to be written.
func (s *Steps) deploy(ctx context.Context, current, wanted extension.Object, setSpec func(differing []string) error) error {
	request, cancel := s.bounded(ctx)
	defer cancel()
	since, err := extension.Deploy(request, s.client, current, func(exists bool) (write bool, err error) {
		var differing []string
		if exists {
			if differing, write, err = extension.Changes(current, wanted); !write {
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
