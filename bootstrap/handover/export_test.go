package handover_test

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Export", suite.FakeClock, func() {
	const adminConf = "/etc/kubernetes/admin.conf"
	var dir string
	BeforeEach(func() { dir = filepath.Join(GinkgoT().TempDir(), "saved") })

	// handOver runs the handover, and returns a function that exports its result.
	handOver := func(w *world) func() error {
		GinkgoHelper()
		result, err := handover.Run(w.ctx, w.config)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(result.Connector.Close, w.ctx)
		return func() error {
			_, err := handover.Export(w.ctx, w.config.Bootstrap, result.Connector, dir)
			return err
		}
	}
	saved := func() map[string]string {
		GinkgoHelper()
		entries, err := os.ReadDir(dir)
		Expect(err).NotTo(HaveOccurred())
		files := map[string]string{}
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			Expect(err).NotTo(HaveOccurred())
			files[entry.Name()] = string(content)
		}
		return files
	}

	It("refuses the directory of another cluster, even one with the same key and names", func() {
		Expect(handOver(newWorld())()).To(Succeed())
		before := saved()
		Expect(handOver(newWorld())()).To(MatchError(ContainSubstring("export to a new directory")))
		Expect(saved()).To(Equal(before))
	})

	It("never replaces a different key", func() {
		export := handOver(newWorld())
		Expect(export()).To(Succeed())
		Expect(os.WriteFile(dir+"/ssh-key", []byte("the only copy"), 0o600)).To(Succeed())
		Expect(export()).To(MatchError(ContainSubstring("ssh-key")))
		Expect(saved()).To(HaveKeyWithValue("ssh-key", "the only copy"))
	})

	DescribeTable("leaves a file that no export of this cluster has written", func(name string) {
		Expect(os.Mkdir(dir, 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o600)).To(Succeed())
		Expect(handOver(newWorld())()).To(MatchError(ContainSubstring(name)))
		Expect(saved()).To(Equal(map[string]string{name: "mine"}))
	}, Entry(nil, "inventory.yaml"), Entry(nil, "known_hosts"), Entry(nil, "ssh-key"), Entry(nil, "kubeconfig"),
		Entry(nil, "shoot-uid"), Entry(nil, "shootstate.yaml"))

	It("saves the UID and the ShootState that init has used", func() {
		w := newWorld()
		export := handOver(w)
		Expect(export()).To(Succeed())
		state := w.Machines()[0].Files()[handover.ManifestsDir+"/shootstate.yaml"].Content
		Expect(saved()).To(And(HaveKeyWithValue("shoot-uid", w.storedUID()), HaveKeyWithValue("shootstate.yaml", MatchYAML(state))))

		w.Machines()[0].WriteFile(shootUIDPath, []byte("its-own"), 0o600) // as under release 8e5a72e
		Expect(export()).To(Succeed())
		Expect(saved()).To(HaveKeyWithValue("shoot-uid", "its-own"))
	})

	DescribeTable("saves the kubeconfig that the machine has today", func(file string) {
		w := newWorld()
		w.config.Init.Kubeconfig = file
		w.onInit(func(ctx context.Context, p *bootstraptest.Process) int {
			p.Machine.WriteFile(file, []byte(kubeconfig), 0o600)
			return succeed(ctx, p)
		})
		export := handOver(w)
		Expect(export()).To(Succeed())
		renewed := strings.Replace(kubeconfig, "hunter2", "renewed", 1)
		w.Machines()[0].WriteFile(file, []byte(renewed), 0o600)
		Expect(export()).To(Succeed())
		Expect(saved()).To(HaveKeyWithValue("kubeconfig", renewed))
	}, Entry("in the usual place", adminConf), Entry("where Init.Kubeconfig said", "/etc/own.conf"))

	It("puts a token into the kubeconfig that the machine keeps in a file", func() {
		w := newWorld()
		export := handOver(w)
		w.Machines()[0].WriteFile(adminConf, []byte(strings.Replace(kubeconfig, `"token": "hunter2-token"`, `"tokenFile": "/etc/kubernetes/admin-token"`, 1)), 0o600)
		w.Machines()[0].WriteFile("/etc/kubernetes/admin-token", []byte("renewed\n"), 0o600)
		Expect(export()).To(Succeed())
		Expect(saved()).To(HaveKeyWithValue("kubeconfig", And(ContainSubstring("token: renewed\n"), Not(ContainSubstring("tokenFile")))))
	})

	It("saves no kubeconfig that would run a program, but still the key", func() {
		w := newWorld()
		export := handOver(w)
		w.Machines()[0].WriteFile(adminConf, []byte(strings.Replace(kubeconfig, `"token": "hunter2-token"`, `"exec": {"command": "true"}`, 1)), 0o600)
		Expect(export()).To(MatchError(ContainSubstring("it sets exec")))
		Expect(saved()).To(And(HaveKey("ssh-key"), Not(HaveKey("kubeconfig"))))
	})

	DescribeTable("saves a provider ID as the Node has it, or none", func(ctx context.Context, provider bootstraptest.Provider, want func(bootstrap.Machine) string) {
		env := bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: provider})
		conn, err := bootstrap.Run(ctx, env.Config)
		Expect(err).NotTo(HaveOccurred())
		defer conn.Close(ctx)
		Expect(handover.Export(ctx, env.Config, conn, dir)).Error().NotTo(HaveOccurred())
		Expect(inventory.Read(dir + "/inventory.yaml")).To(ConsistOf(HaveField("ProviderID", want(conn.Machines()[0]))))
	},
		Entry("on AWS", bootstraptest.AWS, func(m bootstrap.Machine) string { return "aws:///" + m.Zone + "/" + path.Base(m.ProviderID) }),
		Entry("on Azure", bootstraptest.Azure, func(bootstrap.Machine) string { return "" }),
	)
})
