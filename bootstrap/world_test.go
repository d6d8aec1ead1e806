package bootstrap_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	namespace = "shoot--garden--root"
	// brief is a timeout that a spec means to run into.
	brief = 700 * time.Millisecond
	// moment is how long a spec watches for what must not happen.
	moment = 300 * time.Millisecond
)

func init() {
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultConsistentlyDuration(moment)
}

// world is a bare fake client, whose statuses a spec writes, and in-process SSH
// servers. Their names and addresses are only keys of a map: traffic stays in
// memory, or on loopback for a server that was booted without an address.
type world struct {
	client.WithWatch
	config bootstrap.Config
	ctx    context.Context

	mu      sync.Mutex
	servers map[string]*server
	said    strings.Builder // events and logs
}

func newWorld(objects ...client.Object) *world {
	scheme := runtime.NewScheme()
	Expect(bootstrap.AddToScheme(scheme)).To(Succeed())
	w := &world{servers: map[string]*server{}}
	w.WithWatch = fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(clienttesting.NewObjectTracker(scheme, nil)).
		WithObjects(append(objects, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}})...).Build()
	worker := theWorker()
	worker.Spec = extensionsv1alpha1.WorkerSpec{
		DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: "local"}, Region: "north",
		Pools: []extensionsv1alpha1.WorkerPool{{Name: "cp", MachineType: "large", Minimum: 1, Maximum: 1, Zones: []string{"a", "b"}}},
	}
	w.config = bootstrap.Config{
		Client: w.WithWatch, Worker: worker, SSH: sshtarget.Config{Signers: []ssh.Signer{newKey()}, Via: w},
		Observer: func(e flow.Event) { w.note(fmt.Sprintf("%s: %s %v", e.Task, e.Status, e.Err)) },
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	DeferCleanup(cancel)
	w.ctx = logr.NewContext(ctx, funcr.New(func(_, line string) { w.note(line) }, funcr.Options{Verbosity: 9}))
	return w
}

// newReadyWorld has a reconciled Worker and a booted Machine of each name.
func newReadyWorld(machines ...string) *world {
	w := newWorld()
	w.config.Worker.Spec.Pools[0].Minimum = int32(len(machines))
	w.create(w.config.Worker.DeepCopy())
	w.answer(theWorker(), "Create", "Succeeded")
	for _, name := range machines {
		w.machine(name)
	}
	return w
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func theWorker() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: named("root")}
}

func theBastion() *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{ObjectMeta: named("root")}
}

func newKey() ssh.Signer { return sshserver.NewKey() }

func (w *world) note(line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.said.WriteString(line + "\n")
}

func (w *world) transcript() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.said.String()
}

func (w *world) intercept(funcs interceptor.Funcs) {
	w.config.Client = interceptor.NewClient(w.WithWatch, funcs)
}

func (w *world) create(obj client.Object) {
	GinkgoHelper()
	Expect(w.Create(w.ctx, obj)).To(Succeed())
}

func (w *world) get(obj client.Object) error {
	return w.Get(w.ctx, client.ObjectKeyFromObject(obj), obj)
}

func (w *world) stored() *extensionsv1alpha1.Worker {
	GinkgoHelper()
	worker := theWorker()
	Expect(w.get(worker)).To(Succeed())
	return worker
}

// edit waits until obj exists, and changes it.
func (w *world) edit(obj client.Object, change func()) {
	GinkgoHelper()
	Eventually(w.get).WithArguments(obj).Should(Succeed())
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		Expect(w.get(obj)).To(Succeed())
		change()
		return w.Update(w.ctx, obj)
	})).To(Succeed())
}

// answer does what an extension does. Its clock is an hour behind ours.
func (w *world) answer(obj extensionsv1alpha1.Object, kind gardencorev1beta1.LastOperationType, state gardencorev1beta1.LastOperationState, codes ...gardencorev1beta1.ErrorCode) {
	GinkgoHelper()
	w.edit(obj, func() {
		delete(obj.GetAnnotations(), "gardener.cloud/operation")
		status := obj.GetExtensionStatus()
		status.SetObservedGeneration(obj.GetGeneration())
		status.SetLastOperation(&gardencorev1beta1.LastOperation{Type: kind, State: state, LastUpdateTime: metav1.NewTime(time.Now().Add(-time.Hour))})
		status.SetLastError(nil)
		if state == "Error" {
			status.SetLastError(&gardencorev1beta1.LastError{Description: "the cloud says no", Codes: codes})
		}
		if b, ok := obj.(*extensionsv1alpha1.Bastion); ok {
			b.Status.Ingress = &corev1.LoadBalancerIngress{Hostname: "bastion"}
		}
	})
}

func hostname(name string) []corev1.NodeAddress {
	return []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: name}}
}

// machine boots a server and creates its Machine.
func (w *world) machine(name string, changes ...func(*machinev1alpha1.Machine)) *server {
	GinkgoHelper()
	s := w.boot("vm-" + name + ":22")
	m := &machinev1alpha1.Machine{ObjectMeta: named(name), Status: machinev1alpha1.MachineStatus{Addresses: hostname("vm-" + name)}}
	for _, change := range changes {
		change(m)
	}
	w.create(m)
	return s
}

// useBastion puts the machines behind a bastion, which is all that we reach.
func (w *world) useBastion() *server {
	s := w.boot("bastion:22")
	s.anyKey.Store(true)
	w.config.SSH.Via = nil
	w.config.Bastion = &bastion.Options{
		Ingress: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, Via: w, HostKeys: sshtarget.Pinned(s.hostKey.PublicKey()),
	}
	return s
}

// DialContext reaches the server that was booted at addr.
func (w *world) DialContext(_ context.Context, _, addr string) (net.Conn, error) {
	w.mu.Lock()
	s := w.servers[addr]
	w.mu.Unlock()
	if s == nil {
		return nil, fmt.Errorf("no route to %s", addr)
	}
	conn, err := s.ssh.Dial()
	s.open.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { s.open.Add(-1) })}, err
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// outcome is that of a call that runs in the background.
type outcome struct {
	done chan struct{}
	conn *bootstrap.Connector
	err  error
}

func (w *world) start(call func(context.Context, bootstrap.Config) (*bootstrap.Connector, error)) *outcome {
	o, config := &outcome{done: make(chan struct{})}, w.config
	ctx, cancel := context.WithCancel(w.ctx)
	go func() {
		defer close(o.done)
		o.conn, o.err = call(ctx, config)
	}()
	DeferCleanup(func() {
		cancel()
		if <-o.done; o.conn != nil {
			Expect(o.conn.Disconnect()).To(Succeed())
		}
	})
	return o
}

func (o *outcome) wait() (*bootstrap.Connector, error) {
	GinkgoHelper()
	Eventually(o.done).Should(BeClosed())
	return o.conn, o.err
}

func (o *outcome) connector() *bootstrap.Connector {
	GinkgoHelper()
	Expect(o.wait()).NotTo(BeNil())
	return o.conn
}

func (o *outcome) failure() error {
	GinkgoHelper()
	conn, err := o.wait()
	Expect(conn).To(BeNil())
	return err
}

func (w *world) run() *outcome { return w.start(bootstrap.Run) }

func names(machines []bootstrap.Machine) []string {
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names
}

// server is an SSH server that logs in and forwards, and runs no command. It
// forwards to its world's servers, and to what a spec puts into local.
type server struct {
	net.Listener
	ssh          *sshserver.Server
	hostKey      ssh.Signer
	anyKey       atomic.Bool
	logins, open atomic.Int32
	user         atomic.Value
	local        sync.Map // the machine's own host:port to a real one on loopback
}

func (w *world) boot(addr string) *server { return w.bootWith(addr, newKey()) }

func (w *world) bootWith(addr string, hostKey ssh.Signer) *server {
	s, authorized := &server{hostKey: hostKey}, string(w.config.SSH.Signers[0].PublicKey().Marshal())
	s.ssh = sshserver.New(sshserver.Options{
		HostKey: hostKey,
		Authorize: func(user string, key ssh.PublicKey) bool {
			if !s.anyKey.Load() && string(key.Marshal()) != authorized {
				return false
			}
			s.user.Store(user)
			s.logins.Add(1)
			return true
		},
		Forward: func(ctx context.Context, host string, port int) (net.Conn, error) {
			addr := net.JoinHostPort(host, strconv.Itoa(port))
			if local, ok := s.local.Load(addr); ok {
				return new(net.Dialer).DialContext(ctx, "tcp", local.(string))
			}
			return w.DialContext(ctx, "tcp", addr)
		},
	})
	DeferCleanup(func() { s.ssh.Down() })
	if addr == "" {
		s.listen()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.servers[addr] = s
	return s
}

func (s *server) listen() {
	var err error
	s.Listener, err = net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(s.Close)
	go func() {
		for {
			conn, err := s.Accept()
			if err != nil {
				return
			}
			_ = s.ssh.Accept(conn)
		}
	}()
}

func (s *server) port() int { return s.Addr().(*net.TCPAddr).Port }
