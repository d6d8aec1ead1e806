package main

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func TestKubeadm(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "examples/kubeadm")
}

// test/cluster runs the whole installer. These specs cover what goes wrong.
var _ = Describe("runKubeadm", func() {
	const kubeletConfig = "/etc/kubernetes/kubelet.conf"
	var (
		env  *bootstraptest.Env
		root *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{})
		conn, err := bootstrap.Run(ctx, env.Config)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Disconnect)
		host, err := conn.Connect(ctx, conn.Machines()[0].Name)
		Expect(err).NotTo(HaveOccurred())
		root = host.Sudo()
	})
	join := func(ctx context.Context) error { return runKubeadm(ctx, root, func() error { return nil }, "join") }
	joinAndExit := func(code int) bootstraptest.Handler {
		return func(_ context.Context, p *bootstraptest.Process) int {
			p.Machine.WriteFile(kubeletConfig, nil, 0o600)
			return code
		}
	}

	It("tries again if kubeadm has left nothing behind, and not after a success", func(ctx context.Context) {
		env.Handle("kubeadm join", bootstraptest.Exit(1, "swap is on"))
		Expect(join(ctx)).To(MatchError(ContainSubstring("swap is on")))
		env.Handle("kubeadm join", joinAndExit(0))
		Expect(join(ctx)).To(Succeed())
		Expect(join(ctx)).To(Succeed())
		Expect(env.Commands()).To(HaveLen(2))
	})

	It("keeps reporting a kubeadm that has failed halfway", func(ctx context.Context) {
		env.Handle("kubeadm join", joinAndExit(1))
		for range 2 {
			Expect(join(ctx)).To(MatchError(ContainSubstring("kubeadm reset")))
		}
		Expect(env.Commands()).To(HaveLen(1))
	})

	It("leaves a machine alone that someone else has put into a cluster", func(ctx context.Context) {
		env.Machines()[0].WriteFile(kubeletConfig, nil, 0o600)
		Expect(runKubeadm(ctx, root, func() error { return errors.New("prepared") }, "join")).To(MatchError(ContainSubstring("in a cluster already")))
		Expect(env.Commands()).To(BeEmpty())
	})
})

var _ = It("The installer names all that the inventory lacks, before it logs in", func(ctx context.Context) {
	in := &installer{controlPlane: "metal-0"}
	Expect(in.install(ctx, bootstrap.Config{Static: []bootstrap.Machine{{Name: "metal-1"}}}, GinkgoWriter)).To(MatchError(And(
		ContainSubstring(`no machine "metal-0"`), ContainSubstring("machine metal-1 needs a providerID"))))
})
