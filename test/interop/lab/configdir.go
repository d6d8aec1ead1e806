package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// sampleChart is how examples/shoot refers to provider-local's chart.
const sampleChart = "registry.invalid/charts/provider-local:v1.155.2"

func (l *Lab) writeConfigDir(ctx context.Context) error {
	chart, err := l.serveChart(ctx, tools.Upstream, "provider-local")
	if err != nil {
		return err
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
