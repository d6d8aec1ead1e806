package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestInstaller(t *testing.T) { suite.Run(t, "installer") }

var _ = Describe("install", suite.FakeClock, func() {
	var (
		env     *bootstraptest.Env
		lacking sync.Map // the paths that the API server fails, as while it starts, and its answers
	)
	manifests := os.DirFS("manifests")

	BeforeEach(func() {
		// Three machines, on each of which a fake API server stands ready.
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Machines: 3, Boot: func(m *bootstraptest.Machine) {
			kubeconfig := m.ServeAPI(6443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if answer, ok := lacking.Load(r.URL.Path); ok {
					w.WriteHeader(http.StatusNotFound)
					_, _ = io.WriteString(w, answer.(string))
					return
				}
				_, _ = io.WriteString(w, `{"gitVersion": "v1.99.0"}`)
			}))
			m.WriteFile("/etc/kubernetes/super-admin.conf", kubeconfig, 0o600)
		}})
		env.Handle("uname", bootstraptest.Reply("Linux riscv64\n"))
		env.Handle("kubeadm init phase", bootstraptest.Reply(""))
		env.Handle("sh", func(ctx context.Context, _ *bootstraptest.Process) int { // the servers run until the end
			<-ctx.Done()
			return 0
		})
	})

	AfterEach(func(ctx SpecContext) {
		var bastions extensionsv1alpha1.BastionList
		Expect(env.Client.List(ctx, &bastions)).To(Succeed())
		Expect(bastions.Items).To(BeEmpty(), "the Bastion must go, however the run ends")
	})

	It("copies the manifests everywhere and prints the server's version", func(ctx SpecContext) {
		out := gbytes.NewBuffer()
		Expect(install(ctx, env.Config, manifests, out)).To(Succeed())

		Expect(env.Machines()).To(HaveLen(3))
		for _, m := range env.Machines() {
			Expect(m.Files()).To(HaveKeyWithValue("/var/lib/installer/manifests/kubeadm.yaml", HaveField("Owner", "root")))
			Expect(out).To(gbytes.Say(m.Name + " runs Linux riscv64\n"))
		}
		Expect(out).To(gbytes.Say("Kubernetes v1.99.0"))
	})

	It("starts each server once and on the first machine, also when it runs twice", func(ctx SpecContext) {
		Expect(install(ctx, env.Config, manifests, GinkgoWriter)).To(Succeed())
		Expect(install(ctx, env.Config, manifests, GinkgoWriter)).To(Succeed())

		var jobs []bootstraptest.Command
		Expect(env.Commands()).To(ContainElement(HaveField("Job", Not(BeEmpty())), &jobs))
		Expect(jobs).To(HaveExactElements(HaveField("Job", "etcd"), HaveField("Job", "kube-apiserver")))
		Expect(jobs).To(HaveEach(And(HaveField("Machine", env.Machines()[0].Name), HaveField("Sudo", true))))
	})

	It("waits until the server is ready and has made kube-system", func(ctx SpecContext) {
		lacking.Store("/readyz", strings.Repeat("[+]ping ok\n", 200)+"[-]informer-sync failed: reason withheld\n")
		lacking.Store("/api/v1/namespaces/kube-system", "not found")
		// A log says what a task is waiting for once it has taken 10 s.
		time.AfterFunc(25*time.Second, func() { lacking.Delete("/readyz") })
		time.AfterFunc(50*time.Second, func() { lacking.Delete("/api/v1/namespaces/kube-system") })
		out := gbytes.NewBuffer()
		Expect(install(ctx, env.Config, manifests, out)).To(Succeed())
		Expect(out).To(gbytes.Say(`(?s)failed: get /readyz:\s+informer-sync is not ready\n.*failed: get /api/v1/namespaces/kube-system:\s+status 404\n`))
	})

	It("says why a server has stopped", func(ctx SpecContext) {
		env.Handle("sh /var/lib/installer/manifests/etcd.sh", bootstraptest.Exit(1, "no space left on device"))
		Expect(install(ctx, env.Config, manifests, GinkgoWriter)).To(MatchError(ContainSubstring("exit status 1: no space left on device")))
	})

	It("stops on Ctrl-C", func(specCtx SpecContext) {
		ctx, interrupt := context.WithCancel(specCtx)
		env.Handle("kubeadm init phase", func(ctx context.Context, _ *bootstraptest.Process) int {
			interrupt()
			<-ctx.Done()
			return 130
		})
		Expect(install(ctx, env.Config, manifests, GinkgoWriter)).To(MatchError(context.Canceled))
	})
})
