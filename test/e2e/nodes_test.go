package e2e_test

import (
	"context"
	"crypto/ed25519"
	"crypto/x509/pkix"
	"net"
	"net/netip"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

func servingRequest(name, node string, ip netip.Addr) client.Object {
	GinkgoHelper()
	_, key, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	user, groups := "system:node:"+node, []string{"system:nodes"}
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: user, Organization: groups}, []string{node}, []net.IP{ip.AsSlice()})
	Expect(err).NotTo(HaveOccurred())
	return &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeletServingSignerName, Usages: []certificatesv1.KeyUsage{"digital signature", "server auth"},
		Request: request, Username: user, Groups: groups,
	}}
}

var _ = Describe("Machines that report only a host name", onLandscape, func() {
	together.It("get a serving request approved once their interfaces are read through the bastion", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{HostnameOnly: true}, landscape.Pool{Name: "cp", Machines: 2})
		conn := s.run(ctx)
		first, second := conn.Machines()[0].Name, conn.Machines()[1].Name
		cluster := fake.NewClientBuilder().WithObjects(
			servingRequest("own", cloud.NodeName(first), s.Cloud.Machine(first).InternalIP),
			servingRequest("stolen", cloud.NodeName(first), s.Cloud.Machine(second).InternalIP),
		).Build()

		o := csr.Options{Machines: func(ctx context.Context) ([]bootstrap.Machine, error) { return bootstrap.ListMachines(ctx, s.config) }}
		Expect(csr.Approve(ctx, cluster, o)).To(And(HaveLen(2), HaveEach(HaveField("Reason", ContainSubstring("which reports none")))))

		o.Connector, o.NodeNetworks = conn, []netip.Prefix{s.Cloud.Private.IPv4}
		Expect(csr.Approve(ctx, cluster, o)).To(HaveExactElements(
			And(HaveField("Request", "own"), HaveField("Approved", true), HaveField("Machine", first)),
			And(HaveField("Approved", false), HaveField("Reason", HaveSuffix("nor on its interfaces"))),
		))
	})
})
