package e2e_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/gardenlet"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("A wait through the tunnel", onLandscape, func() {
	const kubeconfig = `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
		clusters: [{name: a, cluster: {server: "https://localhost:6443"}}], users: [{name: a, user: {token: none}}]}`

	// tunnel leads to a machine on which no API server listens.
	tunnel := func(ctx context.Context, sshdSetting string) (*bootstrap.Connector, *rest.Config, client.Client) {
		GinkgoHelper()
		host, err := sandbox.StartHost(ctx, sandbox.HostOptions{Settings: []string{sshdSetting}})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(host.Close)
		conn, err := bootstrap.Run(ctx, bootstrap.Config{
			Static: parseInventory(inventoryEntry(host, "ExternalIP")), SSH: sshtarget.Config{Signers: []ssh.Signer{host.Signer}},
		})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		config, err := conn.RESTConfig(ctx, host.Name, []byte(kubeconfig))
		Expect(err).NotTo(HaveOccurred())
		c, err := client.NewWithWatch(config, client.Options{})
		Expect(err).NotTo(HaveOccurred())
		return conn, config, c
	}
	// untilRetry ends a wait as soon as it reports a failure that it will try again.
	untilRetry := func(ctx context.Context) context.Context {
		ctx, cancel := context.WithCancel(ctx)
		DeferCleanup(cancel)
		return flow.WithStatus(ctx, func(string) { cancel() })
	}

	DescribeTable("stops at once if sshd forbids it, and names the setting", func(ctx context.Context, setting, name string) {
		conn, config, c := tunnel(ctx, setting)
		_, nodeErr := node.Wait(untilRetry(ctx), c, conn.Machines())
		Expect([]error{
			nodeErr,
			csr.Wait(untilRetry(ctx), c, csr.Options{Connector: conn}),
			csr.Run(untilRetry(ctx), c, csr.Options{Connector: conn}),
			gardenlet.Wait(untilRetry(ctx), gardenlet.Config{Target: config}),
		}).To(HaveEach(And(MatchError(ContainSubstring(name)), Not(MatchError(context.Canceled)))))
	},
		Entry(nil, "AllowTcpForwarding no", "AllowTcpForwarding", patience),
		Entry(nil, "PermitOpen 127.0.0.1:80", "PermitOpen", patience),
	)

	It("goes on while the one address that sshd permits does not listen yet", patience, func(ctx context.Context) {
		conn, _, c := tunnel(ctx, "PermitOpen [::1]:6443")
		Expect(node.Wait(untilRetry(ctx), c, conn.Machines())).Error().To(MatchError(context.Canceled))
	})
})
