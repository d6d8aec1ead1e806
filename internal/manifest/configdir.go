package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing/fstest"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	securityv1alpha1 "github.com/gardener/gardener/pkg/apis/security/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// This file reads the directory that gardenadm takes as --config-dir,
// and rewrites it in the plain form that gardenadm itself can read.

// ReadConfigDir returns the objects in dir, which may be gardenadm's kinds and extension resources.
func ReadConfigDir(dir fs.FS) ([]Manifest, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, extensionsv1alpha1.AddToScheme, gardencorev1beta1.AddToScheme,
		gardencorev1.AddToScheme, securityv1alpha1.AddToScheme, operatorv1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return Read(dir, scheme)
}

// WriteConfigDir returns an in-memory directory with each object in the file that it came
// from. It avoids what gardenadm cannot read: a byte order mark, a List, an empty
// document, or a file extension in upper case.
func WriteConfigDir(objects []Manifest) (fs.FS, error) {
	files := fstest.MapFS{}
	var faults Faults
	for _, m := range objects {
		faults.Add(appendObject(files, m))
	}
	return files, faults.Err()
}

func appendObject(files fstest.MapFS, m Manifest) (err error) {
	if _, isState := m.Object.(*gardencorev1beta1.ShootState); isState {
		return fmt.Errorf("%s: the ShootState is collected from the bootstrap cluster: remove this one", m.Source)
	}
	extension := path.Ext(m.Source.File)
	name := strings.TrimSuffix(m.Source.File, extension) + strings.ToLower(extension)
	var text []byte
	if strings.EqualFold(extension, ".json") {
		var indented bytes.Buffer
		err = json.Indent(&indented, m.JSON, "", "  ")
		text = append(indented.Bytes(), '\n')
	} else if text, err = yaml.JSONToYAML(safetext.JSON(m.JSON)); err != nil { // it parses the JSON as YAML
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
