package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// shellWords matches the words of a command line, also inside the script of sh -c.
var shellWords = regexp.MustCompile("[^\\s\"'`;&|()<>=]+")

// namedGardenadm returns the program if the command line runs gardenadm init,
// and otherwise "". That is so if a word names gardenadm and a later one is
// "init", whatever comes before or between them.
func (i Init) namedGardenadm() string {
	command := i.command()
	words := shellWords.FindAllString(strings.Join(command, " "), -1)
	if isGardenadm(command[0]) {
		words = slices.Insert(words, 0, command[0]) // its path may have a space
	}
	if first := slices.IndexFunc(words, isGardenadm); first >= 0 && slices.Contains(words[first:], "init") {
		return words[first]
	}
	return ""
}

// isGardenadm reports whether word names the gardenadm program, also under the name
// of a release's download, such as gardenadm-linux-amd64.
func isGardenadm(word string) bool {
	name := path.Base(word)
	return (name == "gardenadm" || strings.HasPrefix(name, "gardenadm-") && path.Ext(name) != ".sh") && path.Clean(word) != path.Dir(ManifestsDir)
}

// Program returns the program that [Init.Binary] is uploaded as: gardenadm if the
// command line names it, as after env or sudo, and otherwise the first word.
func (i Init) Program() string { return cmp.Or(i.namedGardenadm(), i.command()[0]) }

// runsGardenadm reports whether the init command is gardenadm's own.
func (c Config) runsGardenadm() bool { return c.Init.RunsGardenadm || c.Init.namedGardenadm() != "" }

// gardenadmTakesOver reports whether init goes on to manage the machines, with
// a Worker that it derives from the Shoot.
func (c Config) gardenadmTakesOver() bool { return c.runsGardenadm() && !c.SkipMigration }

// checkForGardenadm refuses a run in which gardenadm init would miss a manifest,
// break the network, replace a machine or lock us out. It takes a Config with
// defaults.
func (c Config) checkForGardenadm(cluster *extensionsv1alpha1.Cluster) error {
	if !c.runsGardenadm() {
		return nil
	}
	var lacking error
	if c.Manifests != nil && !slices.Contains(c.Init.SkipChecks, "manifests") {
		lacking = checkKinds(c.Manifests)
	}
	return errors.Join(lacking, c.checkNetwork(cluster), c.checkShoot(cluster, c.Bootstrap.Worker,
		errs.GoOrTool("Leave the Worker out and let bootstrap/shoot derive it from the Shoot, or name another init command",
			"Remove the Worker's manifest, so that the full gardenboot tool derives it from the Shoot, or name another init command")))
}

// checkDeployed refuses to let gardenadm init start with a Shoot that does not
// fit the Worker in the cluster. The Config's Worker may be another, since a
// migrated one is never updated.
func (s *Steps) checkDeployed(ctx context.Context) error {
	if !s.config.runsGardenadm() {
		return nil
	}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	worker := await.Blank(s.config.Bootstrap.Worker)
	if err := s.get(ctx, worker); err != nil {
		return err
	}
	cluster, err := s.cluster(ctx)
	if err != nil {
		return err
	}
	advice := fmt.Errorf("Undo that change of the Shoot, or start afresh after %w", errs.GoOrTool("a tear-down (Destroy, or down --all)", "gardenboot down --all")) //nolint:staticcheck // a sentence of its own
	if err = s.config.checkShoot(cluster, worker, advice); err == nil {
		return nil
	}
	// The deployed pools may be the wanted ones with what a webhook has added.
	wanted := worker.DeepCopy()
	wanted.Spec.Pools = s.config.Bootstrap.Worker.DeepCopy().Spec.Pools
	s.assumeUnchanged(wanted, worker)
	if equality.Semantic.DeepEqual(extension.Admitted(ctx, s.client, worker, wanted).Spec.Pools, worker.Spec.Pools) {
		return s.config.checkShoot(cluster, wanted, advice)
	}
	return err
}

// cluster returns the Cluster among the companions, or else the deployed one,
// which is empty if it or its CRD is missing.
func (s *Steps) cluster(ctx context.Context) (*extensionsv1alpha1.Cluster, error) {
	cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	if i := slices.IndexFunc(s.config.Companions, sameAs(cluster)); i >= 0 {
		return s.config.Companions[i].(*extensionsv1alpha1.Cluster), nil
	}
	return cluster, await.IgnoreGone(s.get(ctx, cluster))
}

func (c Config) checkShoot(cluster *extensionsv1alpha1.Cluster, worker *extensionsv1alpha1.Worker, advice error) error {
	shoots, err := c.shoots(cluster)
	if err != nil {
		return err
	}
	profile := new(gardencorev1beta1.CloudProfile)
	if err := convert(cluster.Spec.CloudProfile, profile); err != nil {
		return flow.Permanent(fmt.Errorf("read the CloudProfile in %s: %w", await.Name(cluster), err))
	}
	for _, shoot := range shoots {
		if problem := c.lockOut(shoot); problem != "" {
			return fmt.Errorf("%w: %s", ErrInvalidConfig, problem)
		}
		if c.SkipMigration {
			continue
		}
		var reasons []string
		for _, pool := range worker.Spec.Pools {
			if reason := c.whyReplaced(pool, shoot, shoots[len(shoots)-1], profile); reason != "" {
				reasons = append(reasons, fmt.Sprintf("the pool %q %s", pool.Name, reason))
			}
		}
		if len(reasons) > 0 {
			return fmt.Errorf("%w: gardenadm init would replace the machines of %s, its own too: %s. %w",
				ErrInvalidConfig, await.Name(worker), strings.Join(reasons, "; "), advice)
		}
	}
	return nil
}

// lockOut says how gardener-node-agent, which init installs, would end our SSH
// access. It returns "" if it would not.
func (c Config) lockOut(shoot *gardencorev1beta1.Shoot) string {
	settings := shoot.Spec.Provider.WorkersSettings
	switch {
	case settings != nil && settings.SSHAccess != nil && !settings.SSHAccess.Enabled:
		return "gardenadm init would turn sshd off before the kubeconfig is fetched: set the Shoot's spec.provider.workersSettings.sshAccess.enabled to true, and disable it afterwards"
	case c.SkipMigration && len(shoot.Spec.Provider.Workers) > 0 && c.Bootstrap.SSH.User == "gardener":
		return "without a migration, gardenadm init makes a new SSH key for the login gardener, and removes ours: migrate, or log in as another user"
	}
	return ""
}

// imageName leaves out the image's providerConfig.
func imageName(image *gardencorev1beta1.ShootMachineImage) extensionsv1alpha1.MachineImage {
	if image == nil {
		return extensionsv1alpha1.MachineImage{}
	}
	return extensionsv1alpha1.MachineImage{Name: image.Name, Version: ptr.Deref(image.Version, "")}
}

// whyReplaced says how pool differs from the one that init derives from shoot, or
// returns "". inCluster is the Cluster's Shoot, in which Gardener's admission may
// have completed the image version.
func (c Config) whyReplaced(pool extensionsv1alpha1.WorkerPool, shoot, inCluster *gardencorev1beta1.Shoot, profile *gardencorev1beta1.CloudProfile) string {
	if ptr.Deref(pool.NodeAgentSecretName, userDataName) == userDataName {
		return "has no nodeAgentSecretName"
	}
	if len(shoot.Spec.Provider.Workers) == 0 {
		return "" // nothing to compare with
	}
	want, found := derivePool(shoot, pool.Name)
	admitted, _ := derivePool(inCluster, pool.Name)
	switch {
	case !found:
		return "is not among the Shoot's workers"
	case rotates(shoot):
		return "would get another hash from the Shoot's status.credentials.rotation, which a new cluster should not have"
	case !keepsImage(pool.MachineImage, want.Machine.Image, admitted.Machine.Image, profile):
		return "has another machine image than in the Shoot, or one of several that the Shoot allows" + both(pool.MachineImage, imageName(want.Machine.Image))
	}
	return want.whyReplaced(pool, !slices.Contains(c.Init.SkipChecks, checkAgentName))
}
