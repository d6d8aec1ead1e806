package handover

import (
	"context"
	"errors"
	"fmt"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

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
		if len(differing) > 0 && !s.config.Bootstrap.Update {
			return fmt.Errorf("%s: %w in %s; changing it can cut off or delete machines, so set Bootstrap.Update to do that",
				await.Name(current), ErrInfrastructureDiffers, strings.Join(differing, ", "))
		}
		current.Spec = *wanted.Spec.DeepCopy()
		return nil
	})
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
