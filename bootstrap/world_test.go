package bootstrap_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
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
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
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
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultConsistentlyDuration(moment)
}

// world is a bare fake client, whose statuses a spec writes, and in-process SSH
// servers. Their names and addresses are only keys of a map: all traffic stays
// on loopback.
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
	w.WithWatch = fake.NewClientBuilder().WithScheme(scheme).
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
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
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

func newKey() ssh.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	key, err := ssh.NewSignerFromKey(private)
	Expect(err).NotTo(HaveOccurred())
	return key
}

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
func (w *world) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	w.mu.Lock()
	s := w.servers[addr]
	w.mu.Unlock()
	if s == nil {
		return nil, fmt.Errorf("no route to %s", addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.Addr().String())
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
	hostKey      ssh.Signer
	anyKey       atomic.Bool
	logins, open atomic.Int32
	user         atomic.Value
	local        sync.Map // the machine's own host:port to a real one on loopback
}

func (w *world) boot(addr string) *server { return w.bootWith(addr, newKey()) }

func (w *world) bootWith(addr string, hostKey ssh.Signer) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	s, authorized := &server{Listener: listener, hostKey: hostKey}, string(w.config.SSH.Signers[0].PublicKey().Marshal())
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if s.anyKey.Load() || string(key.Marshal()) == authorized {
			return nil, nil
		}
		return nil, io.EOF
	}}
	config.AddHostKey(hostKey)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(w, conn, config)
		}
	}()
	DeferCleanup(listener.Close)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.servers[addr] = s
	return s
}

func (s *server) port() int { return s.Addr().(*net.TCPAddr).Port }

func (s *server) serve(w *world, conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	login, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	s.user.Store(login.User())
	s.logins.Add(1)
	s.open.Add(1)
	defer s.open.Add(-1)
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		go s.forward(w, offered)
	}
}

func (s *server) forward(w *world, offered ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if offered.ChannelType() != "direct-tcpip" || ssh.Unmarshal(offered.ExtraData(), &to) != nil {
		_ = offered.Reject(ssh.UnknownChannelType, "forwarding only")
		return
	}
	addr, dial := net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))), w.DialContext
	if local, ok := s.local.Load(addr); ok {
		addr, dial = local.(string), new(net.Dialer).DialContext
	}
	far, err := dial(context.Background(), "tcp", addr)
	if err != nil {
		_ = offered.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer far.Close()
	near, requests, err := offered.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	_, _ = io.Copy(far, near)
}
