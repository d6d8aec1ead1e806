package handover

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/internal/await"
)

// runsGardenadm reports whether the init command is gardenadm's own.
func (c Config) runsGardenadm() bool {
	command := c.Init.command()
	return len(command) > 1 && path.Base(command[0]) == "gardenadm" && command[1] == "init"
}

// gardenadmTakesOver reports whether init goes on to manage the machines, with
// a Worker that it derives from the Shoot.
func (c Config) gardenadmTakesOver() bool { return c.runsGardenadm() && !c.SkipMigration }

// shootIn returns the Cluster's Shoot, which is empty if it has none.
func shootIn(cluster *extensionsv1alpha1.Cluster) (*gardencorev1beta1.Shoot, error) {
	shoot := new(gardencorev1beta1.Shoot)
	if err := convert(cluster.Spec.Shoot, shoot); err != nil {
		return nil, fmt.Errorf("read the Shoot in %s: %w", await.Name(cluster), err)
	}
	return shoot, nil
}

// checkForGardenadm refuses a run in which gardenadm init would miss a manifest,
// replace a machine or lock us out. It takes a Config with defaults.
func (c Config) checkForGardenadm(cluster *extensionsv1alpha1.Cluster) error {
	if !c.runsGardenadm() {
		return nil
	}
	if c.Manifests == nil || slices.Contains(c.Init.SkipChecks, "manifests") {
		return c.checkShoot(cluster)
	}
	return errors.Join(checkKinds(c.Manifests), c.checkShoot(cluster))
}

func (c Config) checkShoot(cluster *extensionsv1alpha1.Cluster) error {
	shoot, err := shootIn(cluster)
	if err != nil {
		return err
	}
	if problem := c.lockOut(shoot); problem != "" {
		return fmt.Errorf("%w: %s", ErrInvalidConfig, problem)
	}
	if c.SkipMigration {
		return nil
	}
	var reasons []string
	for _, pool := range c.Bootstrap.Worker.Spec.Pools {
		if reason := whyReplaced(pool, shoot.Spec.Provider.Workers); reason != "" {
			reasons = append(reasons, fmt.Sprintf("the pool %q %s", pool.Name, reason))
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("%w: gardenadm init would replace the machines of %s, its own too: %s. Leave the Worker out and let bootstrap/shoot or the "+
		"full gardenboot tool derive it from the Shoot, or name another init command", ErrInvalidConfig, await.Name(c.Bootstrap.Worker), strings.Join(reasons, "; "))
}

// lockOut says how init's node agent would end our access, if it would.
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

// whyReplaced says how pool differs from the one that init derives from the
// Shoot. The hash in nodeAgentSecretName can be computed only by Gardener's own
// code, so of that it checks the form.
func whyReplaced(pool extensionsv1alpha1.WorkerPool, workers []gardencorev1beta1.Worker) string {
	name := ptr.Deref(pool.NodeAgentSecretName, userDataName)
	if name == userDataName {
		return "has no nodeAgentSecretName"
	}
	if len(workers) == 0 {
		return "" // nothing to compare with
	}
	i := slices.IndexFunc(workers, func(w gardencorev1beta1.Worker) bool { return w.Name == pool.Name })
	if i < 0 {
		return "is not among the Shoot's workers"
	}
	want, form := workers[i], "^gardener-node-agent-"+regexp.QuoteMeta(pool.Name)
	strategy := ptr.Deref(want.UpdateStrategy, gardencorev1beta1.AutoRollingUpdate)
	if strategy == gardencorev1beta1.AutoRollingUpdate {
		form += "-[0-9a-f]{16}"
	}
	image := ptr.Deref(want.Machine.Image, gardencorev1beta1.ShootMachineImage{Name: pool.MachineImage.Name})
	switch {
	case !regexp.MustCompile(form + "$").MatchString(name):
		return fmt.Sprintf("has the nodeAgentSecretName %q, which Gardener did not compute", name)
	case ptr.Deref(pool.UpdateStrategy, gardencorev1beta1.AutoRollingUpdate) != strategy:
		return "has another updateStrategy than in the Shoot"
	case pool.MachineType != want.Machine.Type:
		return "has another machine type than in the Shoot"
	// Admission completes a version that is short or missing.
	case pool.MachineImage.Name != image.Name || !strings.HasPrefix(pool.MachineImage.Version, ptr.Deref(image.Version, "")):
		return "has another machine image than in the Shoot"
	case len(want.Zones) > 0 && (len(pool.Zones) > len(want.Zones) || !slices.Equal(pool.Zones, want.Zones[:len(pool.Zones)])):
		return "does not start with the zones that it has in the Shoot"
	case pool.Minimum > want.Maximum:
		return "has more machines than the Shoot allows it"
	}
	return ""
}

// checkKinds finds, ahead of the check "manifests", that gardenadm would miss an object.
func checkKinds(manifests fs.FS) error {
	missing := []string{"Shoot", "Project", "CloudProfile"}
	err := fs.WalkDir(manifests, ".", func(name string, _ fs.DirEntry, err error) error {
		text, _ := fs.ReadFile(manifests, name) // a directory has none, and Sync reports what is unreadable
		missing = slices.DeleteFunc(missing, func(kind string) bool { return regexp.MustCompile(kindPattern + kind + `\b`).Match(text) })
		return err
	})
	if err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("gardenadm init needs a %s, which the manifests lack: add that, or name another init command", strings.Join(missing, " and a "))
}
