package gardenlet

import (
	"errors"
	"fmt"
	"os"

	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/internal/manifest"
)

// LoadGardenlet reads a YAML or JSON file that holds one Gardenlet and nothing
// else. An unknown field is an error, which names the file and the document.
func LoadGardenlet(path string) (*seedmanagementv1alpha1.Gardenlet, error) {
	scheme := runtime.NewScheme()
	data, err := os.ReadFile(path)
	if err := errors.Join(err, seedmanagementv1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	manifests, err := manifest.Parse(path, data, scheme)
	if err != nil {
		return nil, err
	}
	if len(manifests) == 1 {
		if resource, ok := manifests[0].Object.(*seedmanagementv1alpha1.Gardenlet); ok {
			return resource, nil
		}
	}
	return nil, fmt.Errorf("%s must hold one Gardenlet and nothing else", path)
}
