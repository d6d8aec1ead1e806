package bootstraptest_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	landscape.EnterTest()
	suite.Main(m)
}

func TestBootstrapTest(t *testing.T) {
	SetDefaultEventuallyTimeout(90 * time.Second)
	suite.Run(t, "bootstraptest")
}

var realLandscape *landscape.Landscape

var _ = BeforeSuite(func(ctx SpecContext) {
	if !Label("real", "namespaces").MatchesLabelFilter(GinkgoLabelFilter()) {
		return
	}
	var err error
	realLandscape, err = landscape.Start(ctx, landscape.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(realLandscape.Close)
})

func newEnv(o bootstraptest.Options) *bootstraptest.Env { return bootstraptest.New(GinkgoT(), o) }

// run bootstraps, and hangs up when the spec ends.
func run(ctx context.Context, c bootstrap.Config) *bootstrap.Connector {
	GinkgoHelper()
	conn, err := bootstrap.Run(ctx, c)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Disconnect)
	return conn
}

func firstHost(ctx context.Context, conn *bootstrap.Connector) *sshtarget.Conn {
	GinkgoHelper()
	host, err := conn.Connect(ctx, conn.Machines()[0].Name)
	Expect(err).NotTo(HaveOccurred())
	return host
}

func bastionOf(c bootstrap.Config) *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: c.Worker.Namespace, Name: c.Worker.Name}}
}

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

func operation(name string) client.Patch {
	return merge(`{"metadata":{"annotations":{"gardener.cloud/operation":%q}}}`, name)
}

// state reads obj and sums it up, as in "Create Succeeded".
func state(ctx context.Context, c client.Client, obj extensionsv1alpha1.Object) (string, error) {
	if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return "gone", client.IgnoreNotFound(err)
	}
	last := obj.GetExtensionStatus().GetLastOperation()
	switch {
	case last == nil:
		return "no status", nil
	case obj.GetAnnotations()["gardener.cloud/operation"] != "":
		return "requested", nil
	default:
		return fmt.Sprint(last.Type, " ", last.State), nil
	}
}

// spyT is a test that is expected to fail.
type spyT struct {
	mu       sync.Mutex
	failures []string
}

func (*spyT) Helper()                             {}
func (*spyT) Cleanup(fn func())                   { DeferCleanup(fn) }
func (s *spyT) Fatalf(format string, args ...any) { s.note(format, args) }

// Errorf panics, as Ginkgo's does.
func (s *spyT) Errorf(format string, args ...any) {
	s.note(format, args)
	panic("the spec has failed")
}

func (s *spyT) note(format string, args []any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func (s *spyT) Failures() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.failures)
}
