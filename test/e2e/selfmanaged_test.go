package e2e_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// inventoryEntry returns the inventory's lines for a host, with further fields.
func inventoryEntry(host *sandbox.Host, addressType string, fields ...string) string {
	return fmt.Sprintf("- name: %s\n  providerID: metal://%[1]s\n  addresses: [{type: %s, address: %s}]\n  hostKey: %s  %s\n",
		host.Name, addressType, host.Addresses[0].IPv4, ssh.MarshalAuthorizedKey(host.HostKeys[0]), strings.Join(fields, "\n  "))
}

func parseInventory(entries ...string) []bootstrap.Machine {
	GinkgoHelper()
	machines, err := inventory.Parse([]byte("version: 1\nmachines:\n" + strings.Join(entries, "")))
	Expect(err).NotTo(HaveOccurred())
	return machines
}

// logins returns user@hostname as each machine says it, by the machine's name.
func logins(ctx context.Context, conn *bootstrap.Connector) map[string]string {
	GinkgoHelper()
	var mu sync.Mutex
	said := map[string]string{}
	Expect(conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		out, err := host.Shell(`printf %s@%s "$(id -un)" "$(uname -n)"`).Output(ctx)
		mu.Lock()
		defer mu.Unlock()
		said[m.Name] = string(out)
		return err
	})).To(Succeed())
	return said
}

var _ = Describe("Self-managed machines alone", onLandscape, func() {
	start := func(ctx context.Context, o sandbox.HostOptions) *sandbox.Host {
		GinkgoHelper()
		host, err := sandbox.StartHost(ctx, o)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(host.Close)
		return host
	}
	run := func(ctx context.Context, c bootstrap.Config) *bootstrap.Connector {
		GinkgoHelper()
		conn, err := bootstrap.Run(ctx, c)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		return conn
	}

	It("are reached directly, each with its own login, and without a cluster", patience, func(ctx context.Context) {
		a, b := start(ctx, sandbox.HostOptions{Name: "a"}), start(ctx, sandbox.HostOptions{Name: "b", User: "admin"})
		conn := run(ctx, bootstrap.Config{
			Static: parseInventory(inventoryEntry(a, "ExternalIP"), inventoryEntry(b, "ExternalIP", "user: admin")),
			SSH:    sshtarget.Config{Signers: []ssh.Signer{a.Signer, b.Signer}},
		})
		Expect(logins(ctx, conn)).To(Equal(map[string]string{"a": "gardener@a", "b": "admin@b"}))
	})

	It("are reached through a jump host, unless marked direct", patience, func(ctx context.Context) {
		outside, err := sandbox.NewNetwork()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(outside.Close)
		inside, err := sandbox.NewPrivateNetwork()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(inside.Close)
		jump := start(ctx, sandbox.HostOptions{Name: "jump", Networks: []*sandbox.Network{outside, inside}})
		hidden := start(ctx, sandbox.HostOptions{Name: "hidden", Networks: []*sandbox.Network{inside}})
		apart := start(ctx, sandbox.HostOptions{Name: "apart"}) // on a network that the jump host is not on

		via, err := sshtarget.Dial(ctx, sshtarget.Target{Addrs: []string{jump.Addr()}},
			sshtarget.Config{User: jump.User, Signers: []ssh.Signer{jump.Signer}, HostKeys: sshtarget.Pinned(jump.HostKeys...)})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(via.Close)
		conn := run(ctx, bootstrap.Config{
			Static: parseInventory(inventoryEntry(hidden, "InternalIP"), inventoryEntry(apart, "ExternalIP", "direct: true")),
			SSH:    sshtarget.Config{Signers: []ssh.Signer{hidden.Signer, apart.Signer}, Via: via},
		})
		Expect(logins(ctx, conn)).To(Equal(map[string]string{"hidden": "gardener@hidden", "apart": "gardener@apart"}))
	})
})

var _ = Describe("Self-managed machines beside a Worker", onLandscape, func() {
	together.It("share its Connector, and they and their Nodes outlast its Bastion and its machines", func(ctx context.Context) {
		shoot, err := land.NewShoot(ctx, landscape.ShootOptions{})
		Expect(err).NotTo(HaveOccurred())
		suite.Cleanup(ctx, shoot.Close)
		behind, _, err := shoot.AddHost(ctx, sandbox.HostOptions{Name: "behind"})
		Expect(err).NotTo(HaveOccurred())
		public, _, err := shoot.AddHost(ctx, sandbox.HostOptions{Name: "public", Networks: []*sandbox.Network{shoot.Cloud.Public}})
		Expect(err).NotTo(HaveOccurred())

		config := bootstrap.Config{
			Client: shoot.Client, Worker: shoot.Worker(landscape.Pool{Name: "cp", Machines: 1}),
			Static:  parseInventory(inventoryEntry(public, "ExternalIP", "direct: true"), inventoryEntry(behind, "InternalIP")),
			Bastion: &bastion.Options{Ingress: []netip.Prefix{shoot.Ingress}},
			SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
		}
		conn, err := bootstrap.Run(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		suite.Cleanup(ctx, conn.Disconnect)
		machines := conn.Machines()
		Expect(machines).To(HaveExactElements(HaveField("Pool", "cp"), HaveField("Name", "behind"), HaveField("Name", "public")))
		Expect(logins(ctx, conn)).To(Equal(map[string]string{
			machines[0].Name: "gardener@machine-" + machines[0].Name, "behind": "gardener@behind", "public": "gardener@public",
		}))

		// The Nodes are put where machine-controller-manager could reach them too.
		for _, name := range []string{"behind", "public"} {
			Expect(shoot.Client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
		}
		Expect(node.Wait(ctx, shoot.Client, machines[1:])).To(HaveLen(2))
		suite.Cleanup(ctx, func() error {
			return shoot.Client.DeleteAllOf(context.WithoutCancel(ctx), &corev1.Node{}, client.HasLabels{node.LabelSelfManaged})
		})
		var before, after corev1.NodeList
		Expect(shoot.Client.List(ctx, &before, client.HasLabels{node.LabelSelfManaged})).To(Succeed())
		Expect(before.Items).To(HaveLen(2))

		By("deleting the Bastion and the Worker")
		Expect(conn.Close(ctx)).To(Succeed())
		worker, err := bootstrap.NewWorker(config)
		Expect(err).NotTo(HaveOccurred())
		Expect(worker.Destroy(ctx)).To(Succeed())
		Expect(worker.WaitCleanup(ctx)).To(Succeed())

		By("looking at what is left")
		Expect(shoot.Client.List(ctx, &after)).To(Succeed())
		Expect(after.Items).To(Equal(before.Items))
		Expect(behind.Run(ctx, "uname -n")).To(Equal("behind\n"))
		alone, err := bootstrap.Run(ctx, bootstrap.Config{Static: config.Static[:1], SSH: config.SSH})
		Expect(err).NotTo(HaveOccurred())
		suite.Cleanup(ctx, alone.Disconnect)
		Expect(logins(ctx, alone)).To(Equal(map[string]string{"public": "gardener@public"}))
	})
})
