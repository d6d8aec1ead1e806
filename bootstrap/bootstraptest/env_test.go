package bootstraptest_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("An Env", suite.FakeClock, func() {
	someWorker := func() *extensionsv1alpha1.Worker {
		return newEnv(bootstraptest.Options{Provider: bootstraptest.GCP}).Config.Worker
	}

	It("serves the test's own Worker, with its pools and zones", func(ctx SpecContext) {
		worker := someWorker()
		worker.Namespace, worker.Name = "elsewhere", "mine"
		other := *worker.Spec.Pools[0].DeepCopy()
		other.Name, other.Minimum, other.Maximum, other.Zones, other.UserDataSecretRef.Key = "b", 3, 3, []string{"x", "y"}, "other"
		worker.Spec.Pools = append(worker.Spec.Pools, other)
		env := newEnv(bootstraptest.Options{Worker: worker, User: "core"})

		var places []string
		for i, m := range run(ctx, env.Config).Machines() {
			places = append(places, m.Pool+" "+m.Zone)
			Expect(env.Machines()[i].Name).To(Equal(m.Name))
		}
		Expect(places).To(ConsistOf("control-plane zone-a", "b x", "b x", "b y"))
		Expect(env.Machines()[0].Files()).To(HaveKey("/home/core"))
	})

	It("refuses Options that contradict each other", func() {
		t := new(spyT)
		bootstraptest.New(t, bootstraptest.Options{Worker: someWorker(), Machines: 2})
		Expect(t.Failures()).To(ConsistOf(ContainSubstring("Options.Machines is 2")))
	})

	It("ignores a Worker of another type", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Provider: bootstraptest.AWS, Worker: someWorker()})
		Expect(env.Client.Create(ctx, env.Config.Worker)).To(Succeed())
		Expect(state(ctx, env.Client, env.Config.Worker)).To(Equal("no status"))
	})

	It("when bare, waits for each companion, and lets in the key of the user data", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Bare: true, Direct: true})
		worker, key := env.Config.Worker.DeepCopy(), sshserver.NewKey()
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: worker.Namespace, Name: name} }
		Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: worker.Namespace}})).To(Succeed())
		Expect(env.Client.Create(ctx, worker)).To(Succeed())
		Expect(state(ctx, env.Client, worker)).To(Equal("no status"))

		Expect(env.Client.Create(ctx, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Namespace}})).To(Succeed())
		Expect(state(ctx, env.Client, worker)).To(Equal("Create Error"))
		Expect(worker.Status.LastError.Description).To(ContainSubstring("cloudprovider"))

		Expect(env.Client.Create(ctx, &corev1.Secret{ObjectMeta: named("cloudprovider")})).To(Succeed())
		Expect(state(ctx, env.Client, worker)).To(Equal("Create Error"))
		Expect(worker.Status.LastError.Description).To(ContainSubstring("user-data"))

		script := fmt.Sprintf("echo %s | base64 -d", base64.StdEncoding.EncodeToString(ssh.MarshalAuthorizedKey(key.PublicKey())))
		Expect(env.Client.Create(ctx, &corev1.Secret{ObjectMeta: named("user-data"), StringData: map[string]string{"cloud_config": script}})).To(Succeed())
		machines, err := bootstrap.WaitMachines(ctx, env.Config)
		Expect(err).NotTo(HaveOccurred())
		target, err := sshtarget.FromAddresses("m", machines[0].Addresses, sshtarget.Direct)
		Expect(err).NotTo(HaveOccurred())
		stranger := env.Config.SSH
		stranger.HostKeys = sshtarget.KnownHostsFile(GinkgoT().TempDir() + "/known_hosts")
		Expect(sshtarget.Dial(ctx, target, stranger)).Error().To(MatchError(sshtarget.ErrAuth))
		env.Config.SSH.Signers = []ssh.Signer{key}
		run(ctx, env.Config)
	})

	It("replaces machines for a new image, and keeps them for a new count", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Direct: true})
		first := run(ctx, env.Config).Machines()[0].Name
		pool := &env.Config.Worker.Spec.Pools[0]
		env.Config.Update, pool.Minimum, pool.Maximum = true, 2, 2
		Expect(run(ctx, env.Config).Machines()).To(HaveExactElements(HaveField("Name", first), Not(BeZero())))
		pool.MachineImage.Version = "2.0.0"
		Expect(run(ctx, env.Config).Machines()).To(And(HaveLen(2), Not(ContainElement(HaveField("Name", first)))))
	})

	It("fails at once without a bastion or an external address", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{})
		env.Config.Bastion = nil
		Expect(bootstrap.Run(ctx, env.Config)).Error().To(MatchError(ContainSubstring("only bastions and external addresses are reachable")))
	}, SpecTimeout(time.Minute))

	It("ends what a test leaves running", func(ctx SpecContext) { // as goleak checks
		env := newEnv(bootstraptest.Options{})
		env.Handle("daemon", func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 0 })
		conn, err := bootstrap.Run(ctx, env.Config)
		Expect(err).NotTo(HaveOccurred())
		Expect(firstHost(ctx, conn).Command("daemon").Detach(ctx, "daemon")).Error().NotTo(HaveOccurred())
	})
})
