package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// startRegistry starts an OCI registry on loopback.
func (l *Lab) startRegistry(context.Context) error {
	l.registry = httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	l.onClose(func() error { l.registry.Close(); return nil })
	return nil
}

// serveChart pushes the chart of a set of tools to the registry, and returns its reference.
func (l *Lab) serveChart(ctx context.Context, set tools.Set, repository string) (string, error) {
	ref, err := name.ParseReference(fmt.Sprintf("%s/charts/%s:lab", l.registry.Listener.Addr(), repository))
	if err != nil {
		return "", err
	}
	archive, err := packChart(set)
	if err != nil {
		return "", fmt.Errorf("read the chart of %s (run hack/install-tools.sh %s): %w", repository, set, err)
	}
	image, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"))
	if err != nil {
		return "", err
	}
	return ref.String(), remote.Write(ref, image, remote.WithContext(ctx), remote.WithTransport(l.registry.Client().Transport))
}

// packChart archives the directory that hack/install-tools.sh has copied from the extension's module.
func packChart(set tools.Set) ([]byte, error) {
	dir, err := tools.Dir()
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	err = errors.Join(files.AddFS(os.DirFS(filepath.Join(dir, string(set), "charts"))), files.Close(), compressed.Close())
	return archive.Bytes(), err
}
