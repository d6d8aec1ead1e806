package landscape

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	mcmcrds "github.com/gardener/machine-controller-manager/kubernetes"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gardenboot/gardenboot/test/rig/landscape/actuator"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/landscape/reconciler"
)

// Type is the spec.type that the landscape's extension serves.
const Type = actuator.Type

// Options configures [Start]. The zero value runs everything.
type Options struct {
	// NoReconcilers leaves the extension resources to reconcilers of the
	// caller's, which can drive [Landscape.Actuators].
	NoReconcilers bool
}

// Landscape is a bootstrap cluster with its extension. It is safe for concurrent use.
type Landscape struct {
	// Config, Kubeconfig (a file's path) and Client are the cluster's administrator.
	// The client does not cache, and knows Kubernetes', Gardener's extension and
	// machine-controller-manager's kinds.
	Config     *rest.Config
	Kubeconfig string
	Client     client.WithWatch
	// Actuators do the extension's work.
	Actuators actuator.Set
	// Dir is a temporary directory, with the programs' logs.
	Dir string

	parts    parts
	programs []string
	env      *envtest.Environment
	cleanups cleanups

	mu     sync.Mutex
	shoots map[string]*Shoot
	serial int
}

// cleanups run last to first, and once.
type cleanups struct {
	once sync.Once
	list []func() error
	err  error
}

func (c *cleanups) add(fn func() error) { c.list = append(c.list, fn) }

func (c *cleanups) run() error {
	c.once.Do(func() {
		for _, fn := range slices.Backward(c.list) {
			c.err = errors.Join(c.err, fn())
		}
	})
	return c.err
}

// Start starts a landscape, which takes a few seconds. The context bounds only
// the start, and gives the controllers their logger. The caller closes it.
func Start(ctx context.Context, o Options) (*Landscape, error) {
	l := &Landscape{shoots: map[string]*Shoot{}}
	if err := l.start(ctx, o); err != nil {
		return nil, errors.Join(fmt.Errorf("start the landscape: %w", err), l.Close())
	}
	return l, nil
}

func (l *Landscape) start(ctx context.Context, o Options) (err error) {
	if l.parts, err = loadParts(); err != nil {
		return err
	}
	if l.programs, err = ControlPlanePrograms(); err != nil {
		return err
	}
	if l.Dir, err = os.MkdirTemp("", "landscape-"); err != nil {
		return err
	}
	l.cleanups.add(func() error { return os.RemoveAll(l.Dir) })
	// Only the first call counts. Without one, controller-runtime prints a stack trace after 30 s.
	log.SetLogger(logr.Discard())

	if err := l.startCluster(ctx); err != nil {
		return err
	}
	if err := l.enforcePolicies(ctx); err != nil {
		return fmt.Errorf("enforce Gardener's admission rules: %w", err)
	}
	l.Actuators = actuator.New(l.Client, func(namespace string) *cloud.Account {
		if shoot := l.shoot(namespace); shoot != nil {
			return shoot.Cloud
		}
		return nil
	})
	if err := l.startControllers(ctx, o); err != nil {
		return err
	}
	l.cleanups.add(l.closeShoots)
	return nil
}

func (l *Landscape) startCluster(ctx context.Context) error {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, extensionsv1alpha1.AddToScheme, machinev1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(l.Dir, "cluster.log"))
	if err != nil {
		return err
	}
	l.cleanups.add(output.Close)
	// Ours, because envtest's own would not outlast a restart.
	certs := filepath.Join(l.Dir, "certs")
	if err := os.Mkdir(certs, 0o700); err != nil {
		return err
	}

	l.env = &envtest.Environment{
		Scheme: scheme, UseExistingCluster: new(false), ErrorIfCRDPathMissing: true,
		ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: time.Minute},
		ControlPlane: envtest.ControlPlane{
			Etcd:        &envtest.Etcd{Path: l.programs[0], Out: output, Err: output},
			APIServer:   &envtest.APIServer{Path: l.programs[1], CertDir: certs, Out: output, Err: output},
			KubectlPath: l.programs[2],
		},
	}
	for _, crd := range mcmcrds.CRDs {
		l.env.CRDs = append(l.env.CRDs, crd.DeepCopy())
	}
	l.env.CRDDirectoryPaths = []string{l.parts.CRDs}
	l.env.ControlPlane.APIServer.Configure().
		// With no default route, it finds no address by itself.
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		// A watch that a test left open must not hold up the end.
		Set("shutdown-send-retry-after", "true").
		// With it, and an etcd as old as conda-forge's, a watch on a quiet kind times out after 3 s.
		Set("feature-gates", "WatchList=false").
		Set("enable-bootstrap-token-auth", "true")

	if err := ctx.Err(); err != nil {
		return err
	}
	l.Config, err = l.env.Start()
	if l.env.Config != nil { // else it has stopped what it started
		l.cleanups.add(l.env.Stop)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, tail(output.Name()))
	}
	l.Kubeconfig = filepath.Join(l.Dir, "kubeconfig")
	if err := os.WriteFile(l.Kubeconfig, l.env.KubeConfig, 0o600); err != nil {
		return err
	}
	l.Client, err = client.NewWithWatch(l.Config, client.Options{Scheme: scheme})
	return err
}

func (l *Landscape) startControllers(ctx context.Context, o Options) error {
	mgr, err := manager.New(l.Config, manager.Options{
		Scheme:  l.Client.Scheme(),
		Logger:  logr.FromContextOrDiscard(ctx),
		Metrics: metricsserver.Options{BindAddress: "0"},
		// The priority queue leaves goroutines behind for a while.
		Controller: config.Controller{SkipNameValidation: new(true), UsePriorityQueue: new(false)},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(l.addResolver(mgr), l.addScaler(mgr)); err != nil {
		return err
	}
	if !o.NoReconcilers {
		if err := reconciler.AddAll(mgr, l.Client, l.Actuators); err != nil {
			return err
		}
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() { done <- mgr.Start(running) }()
	l.cleanups.add(func() error { stop(); return <-done })
	return nil
}

// Close closes the remaining shoots and stops everything. It may be called twice.
func (l *Landscape) Close() error { return l.cleanups.run() }

// RestartAPIServer stops kube-apiserver, calls whileDown, and starts it again at the
// same address, with the same data and credentials. It returns when that is healthy.
func (l *Landscape) RestartAPIServer(whileDown func()) (err error) {
	if err := l.env.ControlPlane.APIServer.Stop(); err != nil {
		return fmt.Errorf("stop kube-apiserver: %w", err)
	}
	defer func() { err = l.env.ControlPlane.APIServer.Start() }() // also if a spec fails meanwhile
	whileDown()
	return nil
}

func (l *Landscape) closeShoots() error {
	l.mu.Lock()
	shoots := slices.Collect(maps.Values(l.shoots))
	l.mu.Unlock()
	var errs []error
	for _, shoot := range shoots {
		errs = append(errs, shoot.Close())
	}
	return errors.Join(errs...)
}

func (l *Landscape) shoot(namespace string) *Shoot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shoots[namespace]
}

// AddUser writes a kubeconfig for a new identity, and returns its path. The
// identity has no rights but those that the caller binds to its name or groups.
func (l *Landscape) AddUser(name string, groups ...string) (kubeconfig string, err error) {
	l.mu.Lock() // the signer's serial number is not guarded
	defer l.mu.Unlock()
	user, err := l.env.AddUser(envtest.User{Name: name, Groups: groups}, nil)
	if err != nil {
		return "", err
	}
	data, err := user.KubeConfig()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(l.Dir, "kubeconfig-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	return file.Name(), errors.Join(err, file.Close())
}

// tail returns the end of a log, for an error.
func tail(path string) []byte {
	const size = 2000
	data, _ := os.ReadFile(path)
	return data[max(0, len(data)-size):]
}
