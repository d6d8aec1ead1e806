package bootstraptest_test

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = Describe("A Machine", func() {
	var (
		env     *bootstraptest.Env
		conn    *bootstrap.Connector
		host    *sshtarget.Conn
		machine *bootstraptest.Machine
	)
	BeforeEach(func(ctx SpecContext) {
		env = newEnv(bootstraptest.Options{})
		conn = run(ctx, env.Config)
		host, machine = firstHost(ctx, conn), env.Machines()[0]
		env.Handle("wait", func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 0 })
	})

	It("shares its files with the test", func(ctx SpecContext) {
		machine.WriteFile("/etc/a/b", []byte("given"), 0o644)
		Expect(host.ReadFile(ctx, "/etc/a/b")).To(BeEquivalentTo("given"))
		Expect(host.WriteFile(ctx, "c", strings.NewReader("sent"), 0o640)).To(Succeed())
		Expect(machine.Files()).To(And(
			HaveKeyWithValue("/home/gardener/c", bootstraptest.File{Content: "sent", Mode: 0o640, Owner: "gardener", Group: "gardener"}),
			HaveKeyWithValue("/etc/a", bootstraptest.File{Mode: fs.ModeDir | 0o755, Owner: "root", Group: "root"}),
		))
	})

	It("serves an API for RESTConfig, to the holder of its token", func(ctx SpecContext) {
		kubeconfig := machine.ServeAPI(6443, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
		Expect(machine.Listen(6443)).Error().To(MatchError(ContainSubstring("port 6443 is in use")))
		config, err := conn.RESTConfig(ctx, machine.Name, kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		for token, status := range map[string]int{config.BearerToken: http.StatusTeapot, "wrong": http.StatusUnauthorized} {
			config.BearerToken = token
			api, err := rest.HTTPClientFor(config)
			Expect(err).NotTo(HaveOccurred())
			Expect(api.Get(config.Host)).To(HaveHTTPStatus(status))
		}
	})

	It("is reached with its own admin.conf, once it has one", func(ctx SpecContext) {
		Expect(conn.AdminRESTConfig(ctx, machine.Name)).Error().To(MatchError(fs.ErrNotExist))
		kubeconfig := machine.ServeAPI(6443, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
		machine.WriteFile("/etc/kubernetes/admin.conf", kubeconfig, 0o600)
		config, err := conn.AdminRESTConfig(ctx, machine.Name)
		Expect(err).NotTo(HaveOccurred())
		api, err := rest.HTTPClientFor(config)
		Expect(err).NotTo(HaveOccurred())
		Expect(api.Get(config.Host)).To(HaveHTTPStatus(http.StatusTeapot))
	})

	It("is reached with admin.conf as gardenadm connect leaves it", func(ctx SpecContext) {
		file, err := clientcmd.Load(machine.ServeAPI(443, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })))
		Expect(err).NotTo(HaveOccurred())
		user, token := file.AuthInfos["admin"], file.AuthInfos["admin"].Token
		file.Clusters["admin"].Server, user.Token, user.TokenFile = "api.cluster.test", "", "/etc/kubernetes/admin-token"
		kubeconfig, err := clientcmd.Write(*file)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.RESTConfig(ctx, machine.Name, kubeconfig)).Error().To(And(MatchError(fs.ErrNotExist), MatchError(ContainSubstring("admin-token"))))

		machine.WriteFile(user.TokenFile, []byte(token+"\n"), 0o600)
		config, err := conn.RESTConfig(ctx, machine.Name, kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		Expect(config.BearerTokenFile).To(BeEmpty(), "it would be read from this computer")
		api, err := rest.HTTPClientFor(config)
		Expect(err).NotTo(HaveOccurred())
		Expect(api.Get(config.Host)).To(HaveHTTPStatus(http.StatusTeapot))
	})

	It("loses a command with its link, but not a job's output", func(ctx SpecContext) {
		env.Handle("init", func(_ context.Context, p *bootstraptest.Process) int {
			_, _ = io.WriteString(p.Stdout, "before ")
			p.Machine.Disconnect()
			_, _ = io.WriteString(p.Stdout, "after")
			return 0
		})
		Expect(host.Command("init").Run(ctx)).To(MatchError(sshtarget.ErrConnectionLost))

		var (
			job *sshtarget.Job
			out strings.Builder
		)
		Eventually(func() (err error) { job, err = host.Command("init").Detach(ctx, "init"); return err }).Should(Succeed())
		job.Stdout = &out
		Expect(job.Wait(ctx)).To(Succeed())
		Expect(out.String()).To(Equal("before after"))
		Expect(env.Commands()).To(HaveLen(2))
	})

	It("loses a running job in a reboot", func(ctx SpecContext) {
		job, err := host.Command("wait").Detach(ctx, "wait")
		Expect(err).NotTo(HaveOccurred())
		machine.Reboot()
		Expect(job.Wait(ctx)).To(MatchError(sshtarget.ErrJobLost))
	})

	It("reboots when its client asks, and lets it in again", func(ctx SpecContext) {
		job, err := host.Command("wait").Detach(ctx, "wait")
		Expect(err).NotTo(HaveOccurred())
		Expect(host.Reboot(ctx)).To(Succeed())
		Expect(job.Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobLost}))
	})

	It("refuses connections while it is down", func(ctx SpecContext) {
		up := machine.Down()
		Expect(host.WriteFile(ctx, "a", strings.NewReader(""), 0o600)).To(MatchError(ContainSubstring("Connection refused")))
		up()
		Expect(host.WriteFile(ctx, "a", strings.NewReader(""), 0o600)).To(Succeed())
	})

	It("can show another host key", func(ctx SpecContext) {
		machine.ChangeHostKey()
		Expect(bootstrap.Attach(ctx, env.Config)).Error().To(MatchError(sshtarget.ErrHostKeyMismatch))
	})

	It("is replaced when its object is deleted", func(ctx SpecContext) {
		Expect(env.Client.Delete(ctx, &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: env.Config.Worker.Namespace, Name: machine.Name}})).To(Succeed())
		Expect(conn.Connect(ctx, machine.Name)).Error().To(MatchError(bootstrap.ErrMachineGone))
		Expect(env.Machines()).To(ConsistOf(HaveField("Name", Not(Equal(machine.Name)))))
		Expect(run(ctx, env.Config).Machines()).To(ConsistOf(HaveField("Name", env.Machines()[0].Name)))
	})

	It("can be self-managed", func(ctx SpecContext) {
		static := run(ctx, bootstrap.Config{Static: []bootstrap.Machine{env.AddStatic("metal")}, SSH: env.Config.SSH})
		Expect(firstHost(ctx, static).WriteFile(ctx, "/tmp/a", strings.NewReader(""), 0o600)).To(Succeed())
		Expect(env.Machines()[1].Files()).To(HaveKey("/tmp/a"))
	})
})

var _ = It("marks a static machine as self-managed, as an inventory does", func() {
	Expect(bootstraptest.New(GinkgoT(), bootstraptest.Options{}).AddStatic("metal-1")).To(HaveField("SelfManaged", true))
})
