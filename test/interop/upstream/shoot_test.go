//go:build upstream

package upstream_test

import (
	"context"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

func get[T client.Object](ctx context.Context, c client.Reader, obj T) T {
	GinkgoHelper()
	Expect(c.Get(ctx, client.ObjectKeyFromObject(obj), obj)).To(Succeed())
	return obj
}

var _ = Describe("A Shoot's directory, on provider-local", Ordered, inLab, func() {
	var (
		l      *lab.Lab
		config shoot.Config
	)
	BeforeAll(func(ctx context.Context) {
		l = startLab(ctx)
		var err error
		config, err = shoot.Load(ctx, os.DirFS(l.ConfigDir))
		Expect(err).NotTo(HaveOccurred())
		config.RESTConfig = l.Config
		config.Handover.Bootstrap.Client = l.Client
		config.Handover.Bootstrap.Bastion = &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix(l.Ingress)}, Keep: true}
		config.Handover.Bootstrap.Observer = func(e flow.Event) { GinkgoWriter.Println(e.Task, e.Status, e.Err) }
	})
	// machines returns the Config of an installer that uses only the package bootstrap.
	machines := func(ctx context.Context) bootstrap.Config {
		GinkgoHelper()
		private, err := handover.SSHKey(ctx, l.Client, namespace)
		Expect(err).NotTo(HaveOccurred())
		key, err := sshtarget.ParseKey(private, nil)
		Expect(err).NotTo(HaveOccurred())
		c := config.Handover.Bootstrap
		c.Worker, c.SSH.Signers = c.Worker.DeepCopy(), []ssh.Signer{key}
		c.Worker.Spec.SSHPublicKey = get(ctx, l.Client, &extensionsv1alpha1.Infrastructure{ObjectMeta: named("demo")}).Spec.SSHPublicKey
		userData := get(ctx, l.Client, &extensionsv1alpha1.OperatingSystemConfig{ObjectMeta: named("gardenadm-control-plane")})
		c.Worker.Spec.Pools[0].UserDataSecretRef.Name = userData.Status.CloudConfig.SecretRef.Name
		return c
	}
	// expectRealUserData reads a file that only the OperatingSystemConfig's user data has written so far.
	expectRealUserData := func(ctx context.Context, conn *bootstrap.Connector) {
		GinkgoHelper()
		name, _ := onlyMachine(ctx, l)
		host, err := conn.Connect(ctx, name)
		Expect(err).NotTo(HaveOccurred())
		Expect(host.Sudo().ReadFile(ctx, "/var/lib/gardener-node-agent/machine-name")).To(ContainSubstring(name))
	}

	It("prepares an empty cluster", patience, func(ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		untilHandover := config
		untilHandover.Handover.Bootstrap.Observer = func(e flow.Event) {
			config.Handover.Bootstrap.Observer(e)
			if e.Task == "Deploy Worker" {
				stop()
			}
		}
		Expect(shoot.Run(ctx, untilHandover)).Error().To(MatchError(context.Canceled))
		var workers extensionsv1alpha1.WorkerList
		Expect(l.Client.List(context.WithoutCancel(ctx), &workers)).To(Succeed())
		Expect(workers.Items).To(BeEmpty())
	})

	It("on which bootstrap.Run makes a machine and a Bastion", patience, func(ctx context.Context) {
		conn, err := bootstrap.Run(ctx, machines(ctx))
		Expect(err).NotTo(HaveOccurred())
		defer func() { Expect(conn.Disconnect()).To(Succeed()) }()
		expectRealUserData(ctx, conn)
	})

	It("which bootstrap.Attach finds again", patience, func(ctx context.Context) {
		guest := machines(ctx)
		guest.Bastion = &bastion.Options{Ingress: guest.Bastion.Ingress} // what a guest keeps would outlast the next run
		conn, err := bootstrap.Attach(ctx, guest)
		Expect(err).NotTo(HaveOccurred())
		defer func() { Expect(conn.Disconnect()).To(Succeed()) }()
		expectRealUserData(ctx, conn)
	})

	It("goes on to an API server that answers through the tunnel", patience, func(ctx context.Context) {
		config.Handover.Bootstrap.Bastion.Keep = false
		result, err := shoot.Run(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		tunnel, err := result.Connector.RESTConfig(ctx, result.Machine.Name, result.Kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		Expect(discovery.NewDiscoveryClientForConfigOrDie(tunnel).RESTClient().Get().AbsPath("/readyz").DoRaw(ctx)).To(BeEquivalentTo("ok"))
		Expect(result.Connector.Close(ctx)).To(Succeed())

		_, host := onlyMachine(ctx, l)
		Expect(landscape.InitRunsOn(host)).To(Equal(1))
		Expect(host.ReadFile("/var/log/ctr-pulls")).To(HaveSuffix("/gardenadm:" + shoot.GardenerVersion + "\n"))
		Expect(l.Addresses("api.demo.garden.local.gardener.cloud")).To(ConsistOf(host.Addresses[0].IPv4.String()))
		Expect(bastion.List(ctx, l.Client, "")).To(BeEmpty())
	})

	It("has migrated everything, and kept the Infrastructure's networks in the Cluster", func(ctx context.Context) {
		for _, obj := range []extensionsv1alpha1.Object{
			&extensionsv1alpha1.Infrastructure{ObjectMeta: named("demo")}, &extensionsv1alpha1.Worker{ObjectMeta: named("demo")},
			&extensionsv1alpha1.DNSRecord{ObjectMeta: named("demo-external")},
		} {
			Expect(get(ctx, l.Client, obj).GetExtensionStatus().GetLastOperation().Description).To(HavePrefix("Successfully migrated"))
		}
		Expect(get(ctx, l.Client, &appsv1.Deployment{ObjectMeta: named("machine-controller-manager")}).Spec.Replicas).To(HaveValue(BeZero()))
		Expect(extensionscontroller.GetCluster(ctx, l.Client, namespace)).To(HaveField("Shoot.Status.Networking.Nodes", ConsistOf("10.0.0.0/16")))
	})

	It("has told init the UID that the extensions saw", func(ctx context.Context) {
		cluster, err := extensionscontroller.GetCluster(ctx, l.Client, namespace)
		Expect(err).NotTo(HaveOccurred())
		const random = `^[0-9a-f]{8}-[0-9a-f]{4}-4` // version 4
		Expect(string(cluster.Shoot.Status.UID)).To(MatchRegexp(random))
		_, host := onlyMachine(ctx, l)
		Expect(host.ReadFile("/var/lib/gardenadm/shoot-uid")).To(BeEquivalentTo(cluster.Shoot.Status.UID))
	})

	It("leaves the ShootState that Gardener would compile", func(ctx context.Context) {
		_, host := onlyMachine(ctx, l)
		file, err := host.ReadFile(handover.ManifestsDir + "/shootstate.yaml")
		Expect(err).NotTo(HaveOccurred())
		ours := &gardencorev1beta1.ShootState{}
		Expect(runtime.DecodeInto(kubernetes.GardenCodec.UniversalDeserializer(), file, ours)).To(Succeed())
		garden, key := fake.NewClientBuilder().WithScheme(kubernetes.GardenScheme).Build(), metav1.ObjectMeta{Namespace: "garden", Name: "demo"}
		Expect(shootstate.Deploy(ctx, clock.RealClock{}, garden, l.Client, &gardencorev1beta1.Shoot{ObjectMeta: key}, namespace, true)).To(Succeed())
		theirs := get(ctx, garden, &gardencorev1beta1.ShootState{ObjectMeta: key})

		Expect(client.ObjectKeyFromObject(ours)).To(Equal(client.ObjectKeyFromObject(theirs)))
		Expect(ours.Spec.Extensions).To(BeComparableTo(theirs.Spec.Extensions))
		Expect(ours.Spec.Gardener).To(HaveLen(len(theirs.Spec.Gardener)))
		Expect(theirs.Spec.Gardener).To(ContainElements(HaveField("Name", "ca"), HaveField("Name", HavePrefix("ssh-keypair")), HaveField("Type", "machine-state")))
		for i, want := range theirs.Spec.Gardener {
			have := ours.Spec.Gardener[i]
			Expect(have).To(And(HaveField("Name", want.Name), HaveField("Type", want.Type), HaveField("Labels", want.Labels)))
			if want.Type != "machine-state" {
				Expect(have.Data.Raw).To(MatchJSON(want.Data.Raw))
				continue
			}
			machines, err := shootstate.UnmarshalMachineState(want.Data.Raw)
			Expect(err).NotTo(HaveOccurred())
			Expect(machines.MachineDeployments).To(ConsistOf(HaveField("Machines", HaveLen(1))))
			// Whether a list's items have their kind depends on the client.
			Expect(shootstate.UnmarshalMachineState(have.Data.Raw)).To(BeComparableTo(machines, cmpopts.IgnoreTypes(metav1.TypeMeta{})))
		}
	})

	It("repairs a broken component in a rerun, and otherwise writes only to the Bastion", patience, func(ctx context.Context) {
		manager := &appsv1.Deployment{ObjectMeta: named("gardener-resource-manager")}
		Expect(l.Client.Delete(ctx, manager)).To(Succeed())
		first, err := shoot.Run(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		defer func() { Expect(first.Connector.Disconnect()).To(Succeed()) }()
		Expect(get(ctx, l.Client, manager).Status.AvailableReplicas).To(BeEquivalentTo(1))

		var writes writeLog
		again := config
		again.RESTConfig, again.Handover.Bootstrap.Client = rest.CopyConfig(l.Config), nil
		again.RESTConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return loggingTransport{next, &writes} })
		second, err := shoot.Run(ctx, again)
		Expect(err).NotTo(HaveOccurred())
		Expect(second.Connector.Disconnect()).To(Succeed())
		Expect(writes.paths).To(BeEmpty())
	})
})

type writeLog struct {
	sync.Mutex
	paths []string
}

// loggingTransport notes each write, except those to a Bastion.
type loggingTransport struct {
	next http.RoundTripper
	log  *writeLog
}

func (t loggingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/bastions/") {
		t.log.Lock()
		t.log.paths = append(t.log.paths, request.Method+" "+request.URL.Path)
		t.log.Unlock()
	}
	return t.next.RoundTrip(request)
}
