package handover

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	securityv1alpha1 "github.com/gardener/gardener/pkg/apis/security/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/manifest"
)

// Load returns the Config for a directory of manifests; add Bootstrap.Client and
// the way to the machines. It reads the .yaml, .yml and .json files whose names
// start with no dot, in subdirectories too, and asks no cluster.
//
// There must be one Worker. It, an Infrastructure, a DNSRecord and the
// companions are for the bootstrap cluster; without a Cluster, one is made of
// the Shoot and the CloudProfile. The rest is what gardenadm init reads, and
// becomes [Config.Manifests], rewritten as plain UTF-8.
//
// An unknown kind or field and a duplicate key or object are errors. The error
// names the file and document of each, and quotes no Secret's values.
func Load(dir fs.FS) (Config, error) {
	scheme := runtime.NewScheme()
	if err := new(runtime.NewSchemeBuilder(corev1.AddToScheme, extensionsv1alpha1.AddToScheme, gardencorev1beta1.AddToScheme,
		gardencorev1.AddToScheme, securityv1alpha1.AddToScheme, operatorv1alpha1.AddToScheme)).AddToScheme(scheme); err != nil {
		return Config{}, err
	}
	all, err := manifest.Read(dir, scheme)
	if err != nil {
		return Config{}, err
	}

	var c Config
	var faults []error
	c.Bootstrap.Worker = only[*extensionsv1alpha1.Worker](all, &faults)
	c.Infrastructure = only[*extensionsv1alpha1.Infrastructure](all, &faults)
	c.DNSRecord = only[*extensionsv1alpha1.DNSRecord](all, &faults)
	cluster := only[*extensionsv1alpha1.Cluster](all, &faults)
	shoot, profile := only[*gardencorev1beta1.Shoot](all, &faults), only[*gardencorev1beta1.CloudProfile](all, &faults)
	project := only[*gardencorev1beta1.Project](all, &faults)
	if c.Bootstrap.Worker == nil {
		return Config{}, fmt.Errorf("the manifests hold no Worker of %s (objects read: %d)", extensionsv1alpha1.SchemeGroupVersion, len(all))
	}
	namespace := c.Bootstrap.Worker.Namespace
	if namespace == "" {
		source := all[slices.IndexFunc(all, func(m manifest.Manifest) bool { return m.Object == c.Bootstrap.Worker })].Source
		return Config{}, fmt.Errorf("%s: the Worker needs metadata.namespace, such as shoot--<project>--<shoot>", source)
	}

	files := fstest.MapFS{}
	for _, m := range all {
		if toMachine, err := destination(m.Object, namespace); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", m.Source, err))
		} else if toMachine {
			faults = append(faults, appendManifest(files, m))
		} else if isCompanion(m.Object) {
			c.Companions = append(c.Companions, m.Object)
		}
	}
	if cluster == nil && shoot != nil && profile != nil {
		shoot.Status.TechnicalID = technicalID(shoot, project, namespace)
		cluster, err = clusterOf(namespace, shoot, profile)
		c.Companions, faults = append(c.Companions, cluster), append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return Config{}, err
	}
	c.Manifests = files
	return c, nil
}

// only returns the first object of a kind, or nil. Any other is a fault.
func only[T client.Object](all []manifest.Manifest, faults *[]error) (found T) {
	var first *manifest.Source
	for _, m := range all {
		if obj, ok := m.Object.(T); ok && first == nil {
			found, first = obj, &m.Source
		} else if ok {
			*faults = append(*faults, fmt.Errorf("%s: there can be only one %s, and another is in %s", m.Source, await.Kind(obj), first))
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
	case *gardencorev1beta1.ShootState:
		return false, errors.New("the ShootState is collected from the bootstrap cluster: remove this one")
	}
	if group := obj.GetObjectKind().GroupVersionKind().Group; group == corev1.GroupName || group == extensionsv1alpha1.SchemeGroupVersion.Group {
		return false, fmt.Errorf("the kind %s is used by neither the handover nor gardenadm init: remove it, or apply it yourself", await.Kind(obj))
	}
	return true, nil
}

// appendManifest adds m to its file, in the forms that gardenadm reads: no byte
// order mark, List or empty document, and an extension in lower case.
func appendManifest(files fstest.MapFS, m manifest.Manifest) (err error) {
	extension := path.Ext(m.Source.File)
	name := strings.TrimSuffix(m.Source.File, extension) + strings.ToLower(extension)
	var text []byte
	if strings.EqualFold(extension, ".json") {
		var indented bytes.Buffer
		err = json.Indent(&indented, m.JSON, "", "  ")
		text = append(indented.Bytes(), '\n')
	} else if text, err = yaml.JSONToYAML(escapeControls(m.JSON)); err != nil {
		return fmt.Errorf("%s: it cannot be rewritten as YAML: save it in a .json file", m.Source) // the cause may quote it
	}
	file := files[name]
	if file == nil {
		file = &fstest.MapFile{Mode: 0o600}
		files[name] = file
	} else {
		file.Data = append(file.Data, "---\n"...)
	}
	file.Data = append(file.Data, text...)
	return err
}

// controls matches what JSON may hold as it is, and YAML refuses or folds.
var controls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{fffe}\x{ffff}]`)

// escapeControls prepares JSON for the converter, which parses it as YAML.
func escapeControls(data []byte) []byte {
	return controls.ReplaceAllFunc(data, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) })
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
