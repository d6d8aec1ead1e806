//go:build upstream

package upstream_test

import (
	"context"
	"net"
	"net/netip"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/test/rig/nameserver"
)

var _ = Describe("A Shoot whose name is in DNS", inLab, func() {
	It("is refused by an empty bootstrap cluster, which stays empty", patience, func(ctx context.Context) {
		l := startLab(ctx)
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		defer socket.Close()
		go nameserver.Serve(socket, func(name string) nameserver.Entry {
			if name == "api.demo.garden.local.gardener.cloud" {
				return nameserver.Entry{Addresses: []netip.Addr{netip.MustParseAddr("198.18.0.9")}}
			}
			return nameserver.NoHosts(name)
		})
		config, err := shoot.Load(ctx, os.DirFS(l.ConfigDir))
		Expect(err).NotTo(HaveOccurred())
		config.RESTConfig, config.Handover.Resolver = l.Config, nameserver.Resolver(socket.LocalAddr().String())

		Expect(shoot.Run(ctx, config)).Error().To(And(MatchError(handover.ErrShootMayBeRunning), MatchError(ContainSubstring("198.18.0.9"))))
		Expect(l.Client.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
		var kinds apiextensionsv1.CustomResourceDefinitionList
		Expect(l.Client.List(ctx, &kinds)).To(Succeed())
		Expect(kinds.Items).NotTo(ContainElement(HaveField("Name", HaveSuffix("gardener.cloud"))))
	})
})
