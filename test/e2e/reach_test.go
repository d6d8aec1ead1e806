package e2e_test

import (
	"context"
	"errors"
	"net"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Run reaches", onLandscape, func() {
	together.It("three machines that cannot be reached without the bastion", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{}, landscape.Pool{Name: "cp", Machines: 3})
		conn := s.run(ctx)
		expectRootShells(ctx, conn, 3)

		first := conn.Machines()[0].Name
		host, err := conn.Connect(ctx, first)
		Expect(err).NotTo(HaveOccurred())
		manifests := fstest.MapFS{"shoot.yaml": {Data: []byte("kind: Shoot\n")}}
		Expect(host.Sudo().Sync(ctx, manifests, "/var/lib/gardenadm/manifests", sshtarget.SyncOptions{})).To(HaveField("Written", 1))
		Expect(s.Cloud.Machine(first).Host.ReadFile("/var/lib/gardenadm/manifests/shoot.yaml")).To(BeEquivalentTo("kind: Shoot\n"))

		Expect(conn.Close(ctx)).To(Succeed())
		s.expectNoBastion(ctx)

		By("trying without it")
		Expect(new(net.Dialer).DialContext(ctx, "tcp", s.Cloud.Machine(first).Host.Addr())).Error().To(MatchError(ContainSubstring("unreachable")))
		s.config.Bastion = nil
		Expect(s.start(ctx).failure()).To(MatchError(ContainSubstring("Config.Bastion")))
		Expect(s.Cloud.Running().Machines).To(Equal(3))
	})

	together.It("a machine that has only a host name, which only the bastion knows", func(ctx context.Context) {
		conn := newScene(ctx, landscape.ShootOptions{HostnameOnly: true}).run(ctx)
		m := conn.Machines()[0]
		Expect(m.Addresses).To(Equal([]corev1.NodeAddress{{Type: corev1.NodeHostName, Address: "machine-" + m.Name}}))
		expectRootShells(ctx, conn, 1)
	})

	together.It("a machine directly by its external IP, and no impostor there later", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{ExternalIP: true})
		s.config.Bastion = nil
		conn := s.run(ctx)
		expectRootShells(ctx, conn, 1)
		Expect(s.Cloud.Created().Bastions).To(BeZero())

		host := s.Cloud.Machine(conn.Machines()[0].Name).Host
		Expect(host.Run(ctx, `key=/etc/ssh/ssh_host_ed25519_key; rm "$key" "$key.pub" -f && ssh-keygen -q -t ed25519 -N '' -f "$key"`)).Error().NotTo(HaveOccurred())
		Expect(host.RestartSSH(ctx)).To(Succeed())
		Expect(s.start(ctx).failure()).To(MatchError(sshtarget.ErrHostKeyMismatch))
	})

	together.It("the chosen one of two pools, and a rerun with a pool left out deletes no machine", func(ctx context.Context) {
		cp := landscape.Pool{Name: "cp", Machines: 2, Zones: []string{"north", "south"}}
		s := newScene(ctx, landscape.ShootOptions{}, landscape.Pool{Name: "work", Machines: 1}, cp)
		s.config.Pools = []string{"cp"}
		conn := s.run(ctx)
		expectRootShells(ctx, conn, 2)
		Expect(conn.Machines()).To(HaveEach(And(HaveField("Pool", "cp"), HaveField("ProviderID", Not(BeEmpty())), HaveField("UID", Not(BeEmpty())))))
		Expect(conn.Machines()).To(ConsistOf(HaveField("Zone", "north"), HaveField("Zone", "south")))

		before, after := s.worker(), s.worker()
		Expect(get(ctx, before)).To(Succeed())
		s.config.Worker = s.Worker(cp)
		Expect(s.start(ctx).failure()).To(And(MatchError(bootstrap.ErrWorkerDiffers), MatchError(ContainSubstring("spec.pools[work]: "))))
		Expect(get(ctx, after)).To(Succeed())
		Expect(after.ResourceVersion).To(Equal(before.ResourceVersion))
		Expect(s.Cloud.Running().Machines).To(Equal(3))
		expectRootShells(ctx, conn, 2)
	})

	together.It("the replacement of a Machine that fails", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{FailFirstMachine: true})
		conn := s.run(ctx)
		expectRootShells(ctx, conn, 1)
		Expect(s.statuses()).To(MatchRegexp("Wait for Worker: .*last (error|report): "))
		Expect(s.statuses()).NotTo(MatchRegexp("last (error|report): .*" + conn.Machines()[0].Name))
	})

	together.It("a machine once the driver may create Services, and says why not before", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{ForbidServices: true, HostnameOnly: true})
		run := s.start(ctx)
		Eventually(ctx, s.statuses).Should(ContainSubstring("services is forbidden"))
		run.cancel()
		Expect(run.failure()).To(MatchError(context.Canceled))

		patient := s.config
		s.config.Timeouts.Worker = 10 * time.Second
		var timeout *bootstrap.WaitError
		Expect(errors.As(s.start(ctx).failure(), &timeout)).To(BeTrue())
		Expect(timeout).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("services is forbidden"))))
		s.expectNoBastion(ctx)

		Expect(s.AllowServices(ctx, true)).To(Succeed())
		s.config = patient
		expectRootShells(ctx, s.run(ctx), 1)
	})

	together.It("self-managed machines beside the Worker's, behind the bastion and not", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		_, inside, err := s.AddHost(ctx, sandbox.HostOptions{Name: "inside"})
		Expect(err).NotTo(HaveOccurred())
		metal, outside, err := s.AddHost(ctx, sandbox.HostOptions{Name: "outside", User: "admin", Networks: []*sandbox.Network{s.Cloud.Public}})
		Expect(err).NotTo(HaveOccurred())
		s.config.Static = []bootstrap.Machine{
			{Name: "inside", Addresses: inside[:1]},
			{Name: "outside", Addresses: outside[:1], User: "admin", HostKey: metal.HostKeys[0], Via: new(net.Dialer)},
		}
		expectRootShells(ctx, s.run(ctx), 3)
	})
})
