// Package suite runs a Ginkgo suite, leaving out the specs that cannot run here.
package suite

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"go.uber.org/goleak"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// Main runs the tests and exits. It fails them if a goroutine is left, other than Ginkgo's own.
func Main(m *testing.M) {
	// Fake clients make much garbage on a small heap. At the default, collecting it takes a fifth of the time.
	debug.SetGCPercent(400)
	goleak.VerifyTestMain(m, ignoreGinkgo())
}

// MainWithGardener is [Main] for tests that link all of Gardener. Some of its dependencies
// start goroutines as they are loaded, and those do not count as left.
func MainWithGardener(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), ignoreGinkgo()) }

func ignoreGinkgo() goleak.Option {
	return goleak.IgnoreAnyFunction("github.com/onsi/ginkgo/v2/internal/interrupt_handler.(*InterruptHandler).registerForInterrupts.func2")
}

// Run runs the package's specs. Under -short it leaves out those labelled
// "real", which need an installed program, and "slow", which wait out a timeout.
// In a sandbox without privileges it leaves out those labelled "root", and in
// one without namespaces also those labelled "namespaces", and lists them.
func Run(t *testing.T, description string) {
	t.Helper()
	config, reporter := ginkgo.GinkgoConfiguration()
	leftOut := sandbox.Current().UnmetLabels()
	if testing.Short() {
		leftOut = []string{"real", "slow"}
	} else {
		ginkgo.ReportAfterSuite("specs left out", func(report ginkgo.Report) { list(report, leftOut) })
	}
	for _, label := range leftOut {
		if config.LabelFilter != "" {
			config.LabelFilter = "(" + config.LabelFilter + ") && "
		}
		config.LabelFilter += "!" + label
	}
	bubble.t = t
	ginkgo.ReportAfterEach(endBubble)
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, description, config, reporter)
}

func list(report ginkgo.Report, leftOut []string) {
	for _, spec := range report.SpecReports {
		if i := slices.IndexFunc(leftOut, func(label string) bool { return slices.Contains(spec.Labels(), label) }); i >= 0 {
			fmt.Fprintf(os.Stderr, "left out, needs %s: %s\n", leftOut[i], spec.FullText())
		}
	}
}
