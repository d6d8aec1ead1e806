package shoot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/gardenadm"
	admission "github.com/gardener/gardener/pkg/gardenadm/admission"
	"github.com/gardener/gardener/pkg/gardenadm/features"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/shootcheck"
)

// GardenerVersion is the release whose code this package calls, v1.155.2. It is also
// the tag of Gardener's images, unless an image vector override names another.
const GardenerVersion = cloud.GardenerVersion

// Config describes a run. It comes from [Load], and needs RESTConfig.
type Config struct {
	// RESTConfig reaches the bootstrap cluster, as its administrator.
	RESTConfig *rest.Config

	// Handover has the derived resources and the manifests. Add the way to the
	// machines, such as Bootstrap.Bastion. Without Bootstrap.Client, one is made
	// from RESTConfig. The run fills in the SSH key and the user data.
	Handover handover.Config

	source *source
}

// source is the directory as Gardener's admission has left it. It is read only.
type source struct {
	gardenadm.Resources
	extensions []installation
	overrides  []imageOverride
}

// Load reads a directory as "gardenadm bootstrap" takes it: a Shoot with managed
// infrastructure, its Project, CloudProfile and credentials, and the extensions'
// ControllerRegistrations and ControllerDeployments. It asks no cluster.
//
// Its error lists, each with its file, the blanks left from "gardenboot init", the
// provider configs that do not fit their extension's types, and the missing Secrets
// and keys for the cloud, for DNS and for the backup.
//
// As gardenadm does, it also reads the files that $IMAGEVECTOR_OVERWRITE,
// $IMAGEVECTOR_OVERWRITE_COMPONENTS and $IMAGEVECTOR_OVERWRITE_CHARTS name, and
// registers Gardener's feature gates for the whole process.
func Load(ctx context.Context, dir fs.FS) (Config, error) {
	ctx = logr.NewContext(ctx, logr.Discard())
	objects, err := manifest.ReadConfigDir(dir)
	if err != nil {
		return Config{}, err
	}
	shootFile, err := findShoot(objects)
	if err != nil {
		return Config{}, err
	}
	if err := shootcheck.Complete(objects); err != nil {
		return Config{}, err
	}
	report := shootcheck.Check(objects)
	if report.Incomplete {
		return Config{}, report.Err
	}
	c, err := configFrom(ctx, objects, shootFile)
	if err := errors.Join(report.Err, err); err != nil {
		return Config{}, err
	}
	return c, nil
}

// configFrom has Gardener's code admit the Shoot, and derive its resources.
func configFrom(ctx context.Context, objects []manifest.Manifest, shootFile manifest.Source) (Config, error) {
	// Gardener reads the same files here as init will on the machine.
	manifests, err := manifest.WriteConfigDir(objects)
	if err != nil {
		return Config{}, err
	}
	s := new(source)
	features.RegisterFeatureGates()
	if s.Resources, err = gardenadm.ReadManifests(logr.Discard(), manifests); err != nil {
		return Config{}, fmt.Errorf("the manifests are not as gardenadm needs them: %w", err)
	}
	if err := s.admit(ctx); err != nil {
		return Config{}, fmt.Errorf("%s: %w", shootFile, err)
	}
	if s.extensions, err = s.neededExtensions(); err != nil {
		return Config{}, err
	}
	if s.overrides, err = readImageOverrides(); err != nil {
		return Config{}, err
	}
	derived, err := s.derive(ctx)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", shootFile, err)
	}
	derived.Manifests = manifests
	for _, obj := range derived.Companions {
		// This Shoot has been through admission and is complete, so it may replace the one
		// in an existing Cluster instead of being merged into it.
		if cluster, ok := obj.(*extensionsv1alpha1.Cluster); ok {
			extension.MarkOwnCluster(&cluster.ObjectMeta)
		}
	}
	return Config{Handover: derived, source: s}, nil
}

// findShoot says where the Shoot is, and refuses what we would derive ourselves.
func findShoot(objects []manifest.Manifest) (manifest.Source, error) {
	for _, m := range objects {
		if m.Object.GetObjectKind().GroupVersionKind().Group == extensionsv1alpha1.SchemeGroupVersion.Group {
			return m.Source, fmt.Errorf("%s: extension resources are derived from the Shoot: remove this %s", m.Source, await.Kind(m.Object))
		}
	}
	i := slices.IndexFunc(objects, func(m manifest.Manifest) bool {
		_, isShoot := m.Object.(*gardencorev1beta1.Shoot)
		return isShoot
	})
	if i < 0 {
		return manifest.Source{}, fmt.Errorf("the manifests hold no Shoot (objects read: %d)", len(objects))
	}
	return objects[i].Source, nil
}

// admit runs Gardener's admission, which also fills in much of the Shoot, and
// gives it the status that gardenadm would. Unless the manifest has a UID, the
// handover adds that.
func (s *source) admit(ctx context.Context) error {
	if err := admission.RunAdmissionChain(ctx, logr.Discard(), &s.Resources); err != nil {
		return fmt.Errorf("the Shoot is rejected by Gardener: %w", err)
	}
	switch {
	case helper.ControlPlaneWorkerPoolForShoot(s.Shoot.Spec.Provider.Workers) == nil:
		return errors.New("the Shoot is not self-hosted: give one of its workers a controlPlane")
	case !helper.HasManagedInfrastructure(s.Shoot):
		return errors.New("the Shoot has no credentialsBindingName, so Gardener does not make its machines: add one, or run gardenadm init on a machine of your own")
	}
	status := &s.Shoot.Status
	status.TechnicalID = gardenerutils.ComputeTechnicalID(s.Project.Name, s.Shoot)
	status.Gardener = gardencorev1beta1.Gardener{Name: "gardenadm", Version: GardenerVersion}
	return nil
}

// namespace returns the Shoot's namespace in the bootstrap cluster.
func (s *source) namespace() string { return s.Shoot.Status.TechnicalID }
