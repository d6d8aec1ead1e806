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
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// sampleChart is how examples/shoot refers to provider-local's chart.
const sampleChart = "registry.invalid/charts/provider-local:v1.155.2"

func (l *Lab) writeConfigDir(ctx context.Context) error {
	chart, err := l.serveChart(ctx)
	if err != nil {
		return fmt.Errorf("serve provider-local's chart: %w", err)
	}
	kubeconfig, err := os.ReadFile(l.Kubeconfig)
	if err != nil {
		return err
	}
	fill := strings.NewReplacer(sampleChart, chart, "PUT-THE-KUBECONFIG-HERE", strconv.Quote(string(kubeconfig)))
	samples, err := filepath.Glob(filepath.Join(l.checkout, "examples/shoot/*.yaml"))
	l.ConfigDir = filepath.Join(l.Dir, "shoot")
	errs := []error{err, os.Mkdir(l.ConfigDir, 0o700)}
	for _, sample := range samples {
		text, err := os.ReadFile(sample)
		errs = append(errs, err, os.WriteFile(filepath.Join(l.ConfigDir, filepath.Base(sample)), []byte(fill.Replace(string(text))), 0o600))
	}
	return errors.Join(errs...)
}

// serveChart starts a registry on loopback, and returns the chart's reference in it.
func (l *Lab) serveChart(ctx context.Context) (string, error) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	l.onClose(func() error { server.Close(); return nil })
	ref, err := name.ParseReference(strings.Replace(sampleChart, "registry.invalid", server.Listener.Addr().String(), 1))
	if err != nil {
		return "", err
	}
	archive, err := packChart()
	if err != nil {
		return "", err
	}
	image, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"))
	if err != nil {
		return "", err
	}
	return ref.String(), remote.Write(ref, image, remote.WithContext(ctx), remote.WithTransport(server.Client().Transport))
}

// packChart archives the directory that hack/install-tools.sh has copied from Gardener's module.
func packChart() ([]byte, error) {
	dir, err := tools.Dir()
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	err = errors.Join(files.AddFS(os.DirFS(filepath.Join(dir, string(tools.Upstream), "charts"))), files.Close(), compressed.Close())
	return archive.Bytes(), err
}
