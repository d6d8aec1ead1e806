package e2e_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const patience = SpecTimeout(4 * time.Minute)

var (
	onLandscape = Label("real", "namespaces")
	land        *landscape.Landscape
	// together has all specs but those that change the whole API server.
	together suite.Together
)

func TestMain(m *testing.M) {
	if job := os.Getenv(installerEnv); job != "" {
		os.Exit(installerMain(job))
	}
	landscape.EnterTest()
	suite.Main(m)
}

func TestE2E(t *testing.T) {
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	suite.Run(t, "end to end")
}

var _ = BeforeSuite(func(ctx context.Context) {
	var err error
	land, err = landscape.Start(ctx, landscape.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(land.Close)
})

// scene is a spec's own shoot, and a Config for it that goes through a bastion.
type scene struct {
	*landscape.Shoot
	config bootstrap.Config

	mu     sync.Mutex
	events strings.Builder
}

// newScene defaults to one pool, "cp", of one machine.
func newScene(ctx context.Context, o landscape.ShootOptions, pools ...landscape.Pool) *scene {
	GinkgoHelper()
	shoot, err := land.NewShoot(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	suite.Cleanup(ctx, shoot.Close)
	if len(pools) == 0 {
		pools = []landscape.Pool{{Name: "cp", Machines: 1}}
	}
	s, progress := &scene{Shoot: shoot, config: configFor(shoot, pools...)}, flow.Progress(GinkgoWriter)
	s.config.Observer = func(e flow.Event) {
		progress(e)
		s.mu.Lock()
		defer s.mu.Unlock()
		fmt.Fprintf(&s.events, "%s: %s\n", e.Task, e.Status)
	}
	return s
}

func configFor(shoot *landscape.Shoot, pools ...landscape.Pool) bootstrap.Config {
	return bootstrap.Config{
		Client: shoot.Client, Worker: shoot.Worker(pools...),
		Bastion: &bastion.Options{Ingress: []netip.Prefix{shoot.Ingress}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
	}
}

// statuses returns every status line so far.
func (s *scene) statuses() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events.String()
}

// outcome is that of a Run in the background.
type outcome struct {
	cancel context.CancelFunc
	done   chan struct{}
	conn   *bootstrap.Connector
	err    error
}

func (s *scene) start(ctx context.Context) *outcome {
	ctx, cancel := context.WithCancel(ctx)
	o, config := &outcome{cancel: cancel, done: make(chan struct{})}, s.config
	go func() {
		defer close(o.done)
		o.conn, o.err = bootstrap.Run(ctx, config)
	}()
	suite.Cleanup(ctx, func() error {
		cancel()
		<-o.done
		if o.conn == nil {
			return nil
		}
		return o.conn.Disconnect()
	})
	return o
}

func (o *outcome) connector() *bootstrap.Connector {
	GinkgoHelper()
	Expect(o.failure()).To(Succeed())
	return o.conn
}

func (o *outcome) failure() error {
	<-o.done
	return o.err
}

func (s *scene) run(ctx context.Context) *bootstrap.Connector {
	GinkgoHelper()
	return s.start(ctx).connector()
}

func (s *scene) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Namespace, Name: name}
}

func (s *scene) worker() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: s.meta(s.Name)}
}

func (s *scene) bastion() *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{ObjectMeta: s.meta(s.Name)}
}

func (s *scene) bastionKeys() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: s.meta("gardenboot-bastion-" + s.Name)}
}

func get(ctx context.Context, obj client.Object) error {
	return land.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

func beAbsent() OmegaMatcher { return MatchError(apierrors.IsNotFound, "IsNotFound") }

func (s *scene) expectNoBastion(ctx context.Context) {
	GinkgoHelper()
	Expect(get(ctx, s.bastion())).To(beAbsent())
	Expect(get(ctx, s.bastionKeys())).To(beAbsent())
	Expect(s.Cloud.Running().Bastions).To(BeZero())
}

// expectRootShells checks that each name leads to that very machine, as root.
func expectRootShells(ctx context.Context, conn *bootstrap.Connector, machines int) {
	GinkgoHelper()
	Expect(conn.Machines()).To(HaveLen(machines))
	Expect(conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		want := "0 " + cloud.NodeName(m.Name)
		if m.SelfManaged {
			want = "0 " + m.Name
		}
		out, err := host.Sudo().Shell(`printf '%s %s' "$(id -u)" "$(uname -n)"`).Output(ctx)
		if err == nil && string(out) != want {
			err = fmt.Errorf("got %q, want %q", out, want)
		}
		return err
	})).To(Succeed())
}
