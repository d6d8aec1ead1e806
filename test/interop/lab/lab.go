// Package lab is an empty Kubernetes cluster that can run Gardener's own
// programs: gardener-resource-manager, provider-local with its machine driver,
// and machine-controller-manager.
//
// etcd, kube-apiserver and kube-controller-manager are real. There is no kubelet:
// each Pod is played by a sandbox host, which runs the program that the Pod's
// image is named after. provider-local's machines and bastions are Pods too, and
// their hosts run the user data, with a real sshd.
//
// [StartWithOpenStack] adds a mock cloud, for provider-openstack.
//
// On a machine, gardenadm, ctr and systemctl are stand-ins. The program must be
// in a sandbox with namespaces; see [sandbox.Enter].
package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	gardener "github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// Lab is a running cluster. It is safe for concurrent use.
type Lab struct {
	// Config, Kubeconfig (a file's path) and Client are the cluster's administrator.
	Config     *rest.Config
	Kubeconfig string
	Client     client.WithWatch
	// ConfigDir is examples/shoot, with this lab's credentials and chart. It is empty if there is a mock cloud.
	ConfigDir string
	// Ingress is the range that bastions see this process come from.
	Ingress string
	// Dir is a temporary directory, with the control plane's logs.
	Dir string
	// OpenStack is nil unless the lab comes from [StartWithOpenStack].
	OpenStack *OpenStack

	checkout string
	programs []string
	// Controllers and bastions are on public, machines and bastions on private.
	public, private *sandbox.Network
	cleanups        []func() error
	registry        *httptest.Server

	mu      sync.Mutex
	pods    map[client.ObjectKey]*playedPod
	records map[string][]string
}

// Start starts a lab, which takes a few seconds. The caller closes it.
func Start(ctx context.Context) (*Lab, error) {
	return startWith(ctx, (*Lab).writeConfigDir)
}

// StartWithOpenStack is [Start] with a mock cloud. It needs the tools of the set "openstack".
func StartWithOpenStack(ctx context.Context) (*Lab, error) {
	return startWith(ctx, (*Lab).startOpenStack)
}

// startWith starts a lab, and has prepareProvider add what its provider needs.
func startWith(ctx context.Context, prepareProvider func(*Lab, context.Context) error) (*Lab, error) {
	// Only the first call counts. Without one, controller-runtime prints a stack trace.
	log.SetLogger(logr.Discard())
	l := &Lab{pods: map[client.ObjectKey]*playedPod{}, records: map[string][]string{}}
	for _, start := range []func(context.Context) error{
		l.prepare, l.startAPIServer, l.startControllerManager, l.startDNS, l.startKubeletAPI, l.startRegistry,
		func(ctx context.Context) error { return prepareProvider(l, ctx) }, l.startPlayingPods,
	} {
		if err := start(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("start the lab: %w", err), l.Close())
		}
	}
	return l, nil
}

// Close stops and removes everything.
func (l *Lab) Close() (err error) {
	for ; len(l.cleanups) > 0; l.cleanups = l.cleanups[:len(l.cleanups)-1] {
		err = errors.Join(err, l.cleanups[len(l.cleanups)-1]())
	}
	return err
}

func (l *Lab) onClose(cleanup func() error) { l.cleanups = append(l.cleanups, cleanup) }

// address is this process's, as the Pods reach it.
func (l *Lab) address() string { return l.public.Client().IPv4.String() }

func (l *Lab) prepare(context.Context) (err error) {
	if l.checkout, err = tools.Checkout(); err != nil {
		return err
	}
	if l.programs, err = landscape.ControlPlanePrograms(); err != nil {
		return err
	}
	if l.Dir, err = os.MkdirTemp("", "lab-"); err != nil {
		return err
	}
	l.onClose(func() error { return os.RemoveAll(l.Dir) })
	if l.public, err = sandbox.NewNetwork(); err != nil {
		return err
	}
	l.onClose(l.public.Close)
	if l.private, err = sandbox.NewPrivateNetwork(); err != nil {
		return err
	}
	l.onClose(l.private.Close)
	l.Ingress = l.address() + "/32"
	return nil
}

func (l *Lab) startAPIServer(context.Context) (err error) {
	output, err := os.Create(filepath.Join(l.Dir, "kube-apiserver.log"))
	if err != nil {
		return err
	}
	l.onClose(output.Close)
	server := &envtest.APIServer{Path: l.programs[1], Out: output, Err: output}
	server.Address, server.Port = l.address(), "6443"
	server.Configure().
		Set("advertise-address", l.address()).
		Set("service-cluster-ip-range", "10.96.0.0/16").
		// Pods need their service account's token, which envtest leaves out.
		Disable("disable-admission-plugins").
		// Nothing routes a Service's address, so webhooks are called at their Pod's.
		Set("enable-aggregator-routing", "true").
		// The reasons for these two are in the package landscape.
		Set("shutdown-send-retry-after", "true").Set("feature-gates", "WatchList=false")
	env := &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		ControlPlane:      envtest.ControlPlane{Etcd: &envtest.Etcd{Path: l.programs[0]}, APIServer: server, KubectlPath: l.programs[2]},
		CRDDirectoryPaths: []string{l.standIn("ippool.yaml")}, ErrorIfCRDPathMissing: true,
	}
	l.Config, err = env.Start()
	if env.Config != nil { // else it has stopped what it started
		l.onClose(env.Stop)
	}
	if err != nil {
		return err
	}
	l.Kubeconfig = filepath.Join(l.Dir, "kubeconfig")
	if err := os.WriteFile(l.Kubeconfig, env.KubeConfig, 0o600); err != nil {
		return err
	}
	l.Client, err = client.NewWithWatch(l.Config, client.Options{Scheme: gardener.SeedScheme})
	return err
}

func (l *Lab) standIn(name string) string {
	return filepath.Join(l.checkout, "test/interop/lab/standin", name)
}

// startControllerManager runs what turns a Deployment into a Pod with a token.
func (l *Lab) startControllerManager(context.Context) error {
	ca := filepath.Join(l.Dir, "ca.crt")
	if err := os.WriteFile(ca, l.Config.CAData, 0o600); err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(l.Dir, "kube-controller-manager.log"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(l.programs[4], "--kubeconfig", l.Kubeconfig, "--root-ca-file", ca, "--leader-elect=false", "--secure-port=0",
		"--controllers=deployment,replicaset,endpoint,endpointslice,garbagecollector,namespace,serviceaccount,root-ca-cert-publisher")
	cmd.Stderr = output
	sandbox.Detach(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	l.onClose(func() error {
		err := cmd.Process.Kill()
		_ = cmd.Wait() // reports the kill
		return err
	})
	return nil
}
