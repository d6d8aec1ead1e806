package handover

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/shootcheck"
)

// ErrShootOnly says that [Load] was given a directory as "gardenadm bootstrap"
// takes it. Deriving its Worker takes Gardener's own code.
var ErrShootOnly = errors.New("the manifests hold no Worker, only a Shoot")

// Load returns the Config for a directory of manifests; add Bootstrap.Client and
// the way to the machines. It reads the .yaml, .yml and .json files whose names
// start with no dot, in subdirectories too, and asks no cluster.
//
// There must be one Worker. It, an Infrastructure, a DNSRecord and the
// companions are for the bootstrap cluster; without a Cluster, one is made of
// the Shoot and the CloudProfile. The rest is what gardenadm init reads, and
// becomes [Config.Manifests], rewritten as plain UTF-8.
//
// Beside a Shoot, OpenStack's Secrets get the keys for Keystone that they lack from
// the CloudProfile, and a cloud's chart is told that its cluster is self-hosted.
//
// An unknown kind or field and a duplicate key or object are errors. The error
// names the file and document of the first 50, and quotes no Secret's values.
func Load(dir fs.FS) (Config, error) {
	all, err := manifest.ReadConfigDir(dir)
	if err != nil {
		return Config{}, err
	}

	var c Config
	var faults manifest.Faults
	c.Bootstrap.Worker = only[*extensionsv1alpha1.Worker](all, &faults)
	c.Infrastructure = only[*extensionsv1alpha1.Infrastructure](all, &faults)
	c.DNSRecord = only[*extensionsv1alpha1.DNSRecord](all, &faults)
	cluster := only[*extensionsv1alpha1.Cluster](all, &faults)
	shoot, profile := only[*gardencorev1beta1.Shoot](all, &faults), only[*gardencorev1beta1.CloudProfile](all, &faults)
	project := only[*gardencorev1beta1.Project](all, &faults)
	if c.Bootstrap.Worker == nil && shoot != nil {
		return Config{}, fmt.Errorf("%w: load them with the package bootstrap/shoot, which derives it", ErrShootOnly)
	} else if c.Bootstrap.Worker == nil {
		return Config{}, fmt.Errorf("the manifests hold no Worker of %s (objects read: %d)", extensionsv1alpha1.SchemeGroupVersion, len(all))
	}
	namespace := c.Bootstrap.Worker.Namespace
	if namespace == "" {
		source := all[slices.IndexFunc(all, func(m manifest.Manifest) bool { return m.Object == c.Bootstrap.Worker })].Source
		return Config{}, fmt.Errorf("%s: the Worker needs metadata.namespace, such as shoot--<project>--<shoot>", source)
	}
	faults.Add(shootcheck.Complete(all))

	var forMachine []manifest.Manifest
	for _, m := range all {
		if toMachine, err := destination(m.Object, namespace); err != nil {
			faults.AddAt(m.Source, err)
		} else if toMachine {
			forMachine = append(forMachine, m)
		} else if isCompanion(m.Object) {
			c.Companions = append(c.Companions, m.Object)
		}
	}
	if cluster == nil && shoot != nil && profile != nil {
		shoot.Status.TechnicalID = technicalID(shoot, project, namespace)
		cluster, err = clusterOf(namespace, shoot, profile)
		c.Companions = append(c.Companions, cluster)
		faults.Add(err)
	}
	c.Manifests, err = manifest.WriteConfigDir(forMachine)
	faults.Add(err)
	if err := faults.Err(); err != nil {
		return Config{}, err
	}
	return c, nil
}

// only returns the first object of a kind, or nil. Any other is a fault.
func only[T client.Object](all []manifest.Manifest, faults *manifest.Faults) (found T) {
	var first *manifest.Source
	for _, m := range all {
		if obj, ok := m.Object.(T); ok && first == nil {
			found, first = obj, &m.Source
		} else if ok {
			faults.AddAt(m.Source, fmt.Errorf("there can be only one %s, and another is in %s", await.Kind(obj), first))
		}
	}
	return found
}

// destination says whether obj goes to the machine or to the bootstrap cluster.
func destination(obj client.Object, namespace string) (toMachine bool, err error) {
	switch obj.(type) {
	case *extensionsv1alpha1.Worker, *extensionsv1alpha1.Infrastructure, *extensionsv1alpha1.DNSRecord, *extensionsv1alpha1.Cluster:
		if problem := misplaced(obj, namespace); problem != "" {
			return false, errors.New(problem)
		}
		return false, nil
	case *corev1.Namespace:
		return obj.GetName() != namespace, nil
	case *corev1.Secret, *corev1.ConfigMap:
		return obj.GetNamespace() != namespace, nil
	}
	if group := obj.GetObjectKind().GroupVersionKind().Group; group == corev1.GroupName || group == extensionsv1alpha1.SchemeGroupVersion.Group {
		return false, fmt.Errorf("the kind %s is used by neither the handover nor gardenadm init: remove it, or apply it yourself", await.Kind(obj))
	}
	return true, nil
}

// technicalID returns the one that gardenadm init will use. Extensions name
// MachineDeployments after it, and delete those of another name.
func technicalID(shoot *gardencorev1beta1.Shoot, project *gardencorev1beta1.Project, namespace string) string {
	if project == nil {
		return cmp.Or(shoot.Status.TechnicalID, namespace)
	}
	return cmp.Or(shoot.Status.TechnicalID, constants.TechnicalIDPrefix+"-"+project.Name+"--"+shoot.Name)
}

func clusterOf(namespace string, shoot *gardencorev1beta1.Shoot, profile *gardencorev1beta1.CloudProfile) (*extensionsv1alpha1.Cluster, error) {
	shootJSON, shootErr := json.Marshal(shoot)
	profileJSON, profileErr := json.Marshal(profile)
	return &extensionsv1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Spec:       extensionsv1alpha1.ClusterSpec{Shoot: runtime.RawExtension{Raw: shootJSON}, CloudProfile: runtime.RawExtension{Raw: profileJSON}},
	}, errors.Join(shootErr, profileErr)
}
