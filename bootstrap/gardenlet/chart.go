package gardenlet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/ignore"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Chart is a Helm chart in memory. It is safe for concurrent use. The zero
// value holds no chart.
type Chart struct {
	// Helm changes a chart as it renders it, so each rendering starts from these.
	files []*archive.BufferedFile
}

// LoadChart reads the chart in a directory or a .tgz file, such as the one that
// "helm pull" writes.
func LoadChart(path string) (*Chart, error) {
	loaded, err := loader.Load(path)
	if err != nil {
		return nil, fmt.Errorf("load the chart %s: %w", path, err)
	}
	return keep(loaded), nil
}

// ReadChart reads a chart from a .tgz stream, and does not close it.
func ReadChart(tgz io.Reader) (*Chart, error) {
	loaded, err := loader.LoadArchive(tgz)
	if err != nil {
		return nil, fmt.Errorf("read the chart archive: %w", err)
	}
	return keep(loaded), nil
}

// ChartFromFS reads the chart whose Chart.yaml is in dir, which is "." for the
// root of fsys. It obeys .helmignore. To embed a chart with files such as
// _helpers.tpl, the go:embed pattern needs the prefix "all:".
func ChartFromFS(fsys fs.FS, dir string) (*Chart, error) {
	var loaded *helmchart.Chart
	files, err := readFiles(fsys, dir)
	if err == nil {
		loaded, err = loader.LoadFiles(files)
	}
	if err != nil {
		return nil, fmt.Errorf("load the chart in %s: %w", dir, err)
	}
	return keep(loaded), nil
}

func keep(loaded *helmchart.Chart) *Chart {
	c := &Chart{}
	for _, file := range loaded.Raw {
		c.files = append(c.files, &archive.BufferedFile{Name: file.Name, Data: file.Data})
	}
	return c
}

func readFiles(fsys fs.FS, dir string) ([]*archive.BufferedFile, error) {
	fsys, err := fs.Sub(fsys, dir)
	if err != nil {
		return nil, err
	}
	if _, err := fs.Stat(fsys, chartutil.ChartfileName); err != nil {
		return nil, err
	}
	patterns, err := fs.ReadFile(fsys, ignore.HelmIgnore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(patterns))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()

	var files []*archive.BufferedFile
	err = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if ignored := rules.Ignore(name, info); ignored && entry.IsDir() {
			return fs.SkipDir
		} else if ignored || entry.IsDir() {
			return nil
		}
		data, err := fs.ReadFile(fsys, name)
		files = append(files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))})
		return err
	})
	return files, err
}

// render returns the chart's objects in Helm's order of installation.
func (c *Chart) render(ctx context.Context, namespace, kubernetes string, values common.Values) ([]*unstructured.Unstructured, error) {
	loaded, err := loader.LoadFiles(c.files)
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, err
	}
	version, err := common.ParseKubeVersion(kubernetes)
	if err != nil {
		return nil, fmt.Errorf("the target cluster's version %q: %w", kubernetes, err)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	release := common.ReleaseOptions{Name: "gardenlet", Namespace: namespace, Revision: 1, IsInstall: true}
	if values, err = commonutil.ToRenderValues(loaded, values, release, capabilities); err != nil {
		return nil, err
	}
	texts, err := engine.Engine{}.RenderWithContext(ctx, loaded, values)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(texts, func(name, _ string) bool { return path.Base(name) == "NOTES.txt" })
	hooks, manifests, err := releaseutil.SortManifests(texts, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	if len(hooks) > 0 || len(loaded.CRDObjects()) > 0 {
		return nil, errors.New("it has hooks or a crds directory, which need Helm itself; Gardener's gardenlet chart has neither")
	}
	return decodeManifests(manifests)
}

func decodeManifests(manifests []releaseutil.Manifest) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, manifest := range manifests {
		obj := &unstructured.Unstructured{}
		data, err := yaml.YAMLToJSON([]byte(manifest.Content))
		if err == nil && string(data) == "null" {
			continue // only comments
		}
		// The decoder's own message would quote the whole document.
		if err != nil || obj.UnmarshalJSON(data) != nil || obj.GetAPIVersion() == "" || obj.GetName() == "" {
			return nil, fmt.Errorf("%s gives a document without apiVersion, kind or metadata.name", manifest.Name)
		}
		objects = append(objects, obj)
	}
	return objects, nil
}
