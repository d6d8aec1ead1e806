package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// This file guards against what gardenadm init does in the cloud when it restores
// the Infrastructure in its own cluster. See [cloud.Takeover].

// ErrInitBreaksNetwork says that on this cloud, gardenadm init would make a part of
// the Shoot's network a second time. The error names the field of the
// infrastructureConfig that prevents it. Nothing was written. To go on anyway, put
// "cloud-network" into [Init.SkipChecks].
var ErrInitBreaksNetwork = errors.New("gardenadm init would break the Shoot's network")

const checkCloudNetwork = "cloud-network"

// takeover returns what init does on the Worker's cloud, which is nothing unless it
// restores the Infrastructure in another namespace.
func (c Config) takeover() cloud.Takeover {
	if worker := c.Bootstrap.Worker; c.gardenadmTakesOver() && worker.Namespace != metav1.NamespaceSystem {
		return cloud.Of(worker.Spec.Type).Takeover
	}
	return cloud.Takeover{}
}

// infrastructureHas reports whether the field is set both in the Infrastructure that
// we deploy and in the Shoot from which init derives its own.
func (c Config) infrastructureHas(field cloud.Field, cluster *extensionsv1alpha1.Cluster) (bool, error) {
	shoots, err := c.shoots(cluster)
	if err != nil {
		return false, err
	}
	var configs []*runtime.RawExtension
	if c.Infrastructure != nil {
		configs = append(configs, c.Infrastructure.Spec.ProviderConfig)
	}
	if provider := shoots[0].Spec.Provider; provider.Type != "" {
		configs = append(configs, provider.InfrastructureConfig)
	}
	lacks := func(config *runtime.RawExtension) bool { return !field.SetIn(config) }
	return len(configs) > 0 && !slices.ContainsFunc(configs, lacks), nil
}

// checkNetwork refuses a run in which init would break the Shoot's network.
func (c Config) checkNetwork(cluster *extensionsv1alpha1.Cluster) error {
	takeover := c.takeover()
	if takeover.Damage == "" || slices.Contains(c.Init.SkipChecks, checkCloudNetwork) {
		return nil
	}
	if safe, err := c.infrastructureHas(takeover.SafeWith, cluster); safe || err != nil {
		return err
	}
	return fmt.Errorf("%w on %s.\n%s\nSet %s in the Shoot's infrastructureConfig.\n%s\nTo go on without that, %w",
		ErrInitBreaksNetwork, c.Bootstrap.Worker.Spec.Type, takeover.Damage, takeover.SafeWith, takeover.Remedy,
		errs.GoOrTool(`put "cloud-network" into Init.SkipChecks`, "add --skip-check "+checkCloudNetwork))
}

// keepBastion makes sure that there is still a way to the machines once init has
// started. After a failure the Bastion always stays for the retry. Where no other
// can be made, it stays after a success too.
func (s *Steps) keepBastion(ctx context.Context, conn *bootstrap.Connector) error {
	conn.KeepBastionOnFailure()
	takeover := s.config.takeover()
	if !takeover.LastBastion {
		return nil
	}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	cluster, err := s.cluster(ctx)
	if err != nil {
		return err
	}
	if own, err := s.config.infrastructureHas(takeover.OwnNetwork, cluster); own || err != nil {
		return err
	}
	return conn.MarkBastionIrreplaceable(ctx)
}
