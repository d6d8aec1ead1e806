package handover

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/manifest"
)

// objectsByKind returns the objects in manifests, which may be nil. Unlike [Load],
// it accepts fields and files that it does not know, as these may be meant for a
// newer gardenadm or for another init.
func objectsByKind(manifests fs.FS) (map[string][]json.RawMessage, error) {
	objects := map[string][]json.RawMessage{}
	if manifests == nil {
		return objects, nil
	}
	names, err := manifest.Files(manifests)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		text, _ := fs.ReadFile(manifests, name) // Sync reports what is unreadable
		documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text))
		for {
			var document json.RawMessage
			if documents.Decode(&document) != nil {
				break
			}
			var head metav1.TypeMeta
			if json.Unmarshal(document, &head) == nil {
				objects[head.Kind] = append(objects[head.Kind], document)
			}
		}
	}
	return objects, nil
}

// checkKinds finds, ahead of the check "manifests", that gardenadm would miss an object.
func checkKinds(manifests fs.FS) error {
	objects, err := objectsByKind(manifests)
	missing := slices.DeleteFunc([]string{"Shoot", "Project", "CloudProfile"}, func(kind string) bool { return len(objects[kind]) > 0 })
	if err != nil || len(missing) == 0 {
		return err
	}
	return flow.Permanent(fmt.Errorf("gardenadm init needs a %s, which the manifests lack: add that, or name another init command", strings.Join(missing, " and a ")))
}

// shoots returns the Shoot of the manifests, which is the one that init reads,
// and then the Cluster's. The first is left out if the manifests have none.
func (c Config) shoots(cluster *extensionsv1alpha1.Cluster) ([]*gardencorev1beta1.Shoot, error) {
	inCluster, err := shootIn(cluster)
	if err != nil {
		return nil, err
	}
	objects, err := objectsByKind(c.Manifests)
	if err != nil {
		return nil, err
	}
	var shoots []*gardencorev1beta1.Shoot
	for _, document := range objects["Shoot"] {
		shoot := new(gardencorev1beta1.Shoot)
		if err := convert(document, shoot); err != nil {
			return nil, flow.Permanent(fmt.Errorf("read the Shoot in the manifests: %w", err))
		}
		shoots = append(shoots, shoot)
	}
	return append(shoots, inCluster), nil
}

// shootIn returns the Cluster's Shoot, which is empty if it has none.
func shootIn(cluster *extensionsv1alpha1.Cluster) (*gardencorev1beta1.Shoot, error) {
	shoot := new(gardencorev1beta1.Shoot)
	if err := convert(cluster.Spec.Shoot, shoot); err != nil {
		return nil, flow.Permanent(fmt.Errorf("read the Shoot in %s: %w", await.Name(cluster), err))
	}
	return shoot, nil
}
