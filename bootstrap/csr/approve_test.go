package csr_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"net/netip"
	"net/url"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
)

func forA(changes ...change) *draft { return serving("a", []string{"a", "192.0.2.1"}, changes...) }

func forNode(node string, names ...string) change {
	return func(d *draft) { *d = *serving(node, names) }
}

func usages(list ...certificatesv1.KeyUsage) change { return func(d *draft) { d.spec.Usages = list } }

func rsaKey(bits int) change {
	return func(d *draft) {
		var err error
		d.key, err = rsa.GenerateKey(rand.Reader, bits)
		Expect(err).NotTo(HaveOccurred())
		d.spec.Usages = append(d.spec.Usages, "key encipherment")
	}
}

func extension(id asn1.ObjectIdentifier, value ...byte) change {
	return func(d *draft) { d.ExtraExtensions = []pkix.Extension{{Id: id, Value: value}} }
}

func describeApprove(w *world) {
	DescribeTable("Approve approves, once,",
		func(ctx context.Context, reason string, changes ...change) {
			name := w.send(ctx, forA(changes...))
			Expect(csr.Approve(ctx, w.user, knowing(fleet()...))).To(ConsistOf(And(
				HaveField("Request", name), HaveField("Approved", true), HaveField("Reason", reason))))
			Expect(w.conditions(ctx, name)).To(Equal([]string{"Approved"}))
			Expect(csr.Approve(ctx, w.user, knowing(fleet()...))).To(BeEmpty())
		},
		Entry("a serving request", "serving certificate for node a of machine m-a: a, 192.0.2.1"),
		Entry("one for all of a machine's own addresses", "serving certificate for node a of machine m-a: a, A.lan, a.example.com, 192.0.2.1, 2001:db8::1, 203.0.113.1",
			also("A.lan", "a.example.com", "2001:db8::1", "203.0.113.1")),
		Entry("one with an RSA key", "serving certificate for node a of machine m-a: a, 192.0.2.1", rsaKey(2048)),
		Entry("one of a node named like the InternalDNS", "serving certificate for node a.lan of machine m-a: 192.0.2.1", forNode("a.lan", "192.0.2.1")),
		Entry("one of a self-managed machine by its name", "serving certificate for node metal of machine metal: metal, 203.0.113.3", forNode("metal", "metal", "203.0.113.3")),
		Entry("a node's renewal", "client certificate for node a of machine m-a", renewal),
		Entry("a bootstrap token's client request", "client certificate for node a of machine m-a", renewal, byToken),
		Entry("that of kubeadm's token", "client certificate for node a of machine m-a", renewal,
			from("system:bootstrap:abcdef", "system:bootstrappers", "system:bootstrappers:kubeadm:default-node-token")),
	)

	DescribeTable("Approve leaves pending, with its reason,",
		func(ctx context.Context, reason string, changes ...change) {
			name := w.send(ctx, forA(changes...))
			before := w.request(ctx, name)
			decisions, err := csr.Approve(ctx, w.user, knowing(fleet()...))
			Expect(err).NotTo(HaveOccurred())
			Expect(decisions).To(HaveLen(1))
			Expect(decisions[0].String()).To(Equal("request " + name + " stays pending: " + reason))
			Expect(w.request(ctx, name)).To(Equal(before))
		},
		Entry("another node's name", "the name b belongs to machine m-b", also("b")),
		Entry("another node's IP", "the IP 192.0.2.2 belongs to machine m-b", also("192.0.2.2")),
		Entry("an extra name", "the name kubernetes.default is not an address of machine m-a", also("kubernetes.default")),
		Entry("an extra IP", "the IP 192.0.2.77 is not an address of machine m-a", also("192.0.2.77")),
		Entry("a wildcard", "the name *.lan is not an address of machine m-a", also("*.lan")),
		Entry("its IP as a name", "the name 192.0.2.1 is not an address of machine m-a", func(d *draft) { d.DNSNames = []string{"192.0.2.1"} }),
		Entry("a name that is no plain text", `the name "a\n\x1b[2J" is not an address of machine m-a`, also("a\n\x1b[2J")),
		Entry("an IP for a machine that reports none", "the IP 192.0.2.5 is not an address of machine m-e, which reports none; give the node network to have its interfaces read",
			forNode("aws", "aws", "192.0.2.5")),
		Entry("no name at all", "it holds neither a DNS name nor an IP", forNode("a")),
		Entry("an e-mail address", "it holds an e-mail address, a URI or another name that is neither a DNS name nor an IP",
			func(d *draft) { d.EmailAddresses = []string{"a@example.com"} }),
		Entry("a URI", "it holds an e-mail address, a URI or another name that is neither a DNS name nor an IP",
			func(d *draft) { d.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} }),
		Entry("a name of a kind that Go ignores", "it holds an e-mail address, a URI or another name that is neither a DNS name nor an IP",
			extension(asn1.ObjectIdentifier{2, 5, 29, 17}, 0x30, 6, 0x82, 1, 'a', 0x88, 1, 0x2a)),
		Entry("a client request with a name", "it holds alternative names, which a client certificate must not", renewal, also("a")),
		Entry("a request to be an authority", "it asks for the extension 2.5.29.19, which no kubelet does", extension(asn1.ObjectIdentifier{2, 5, 29, 19}, 0x30, 3, 1, 1, 0xff)),

		Entry("a node name that two machines claim", "the machines m-c and m-d claim the node name twin", forNode("twin", "twin")),
		Entry("a client request for such a name", "the machines m-c and m-d claim the node name twin", forNode("twin"), renewal, byToken),
		Entry("a further name that two machines claim", "the name both.example.com belongs to machine m-b", also("both.example.com")),
		Entry("an IP that two machines claim", "the IP 203.0.113.9 belongs to machine m-b", also("203.0.113.9")),
		Entry("a node of no machine", "no machine has z as its Hostname or InternalDNS address yet", forNode("z"), renewal, byToken),
		Entry("a node named like an ExternalDNS", "no machine has a.example.com as its Hostname or InternalDNS address yet", forNode("a.example.com", "a.example.com")),
		Entry("a node named like a Machine object", "no machine has m-a as its Hostname or InternalDNS address yet", forNode("m-a", "a")),

		Entry("a token that asks to serve", "the requester is system:bootstrap:abcdef, not system:node:a", byToken),
		Entry("a user who asks as a client", "the requester is eve, neither system:node:a nor a bootstrap token", renewal, from("eve", "system:bootstrappers")),
		Entry("a node in the wrong group", "the requester is not in the group system:nodes", from("system:node:a", "system:bootstrappers")),
		Entry("a token in the wrong group", "the requester is not in the group system:bootstrappers", renewal, from("system:bootstrap:abcdef", "system:nodes")),
		Entry("an extra group", "the requester is in the group staff, which no kubelet is", from("system:node:a", "system:nodes", "staff")),

		Entry("a wrong organization", "the subject's organization is staff, not system:nodes alone", func(d *draft) { d.Subject.Organization = []string{"staff"} }),
		Entry("a second organization", "the subject's organization is system:nodes,system:masters, not system:nodes alone", renewal,
			func(d *draft) { d.Subject.Organization = []string{"system:nodes", "system:masters"} }),
		Entry("more in the subject", "the subject holds more than a common name and an organization", func(d *draft) { d.Subject.OrganizationalUnit = []string{"x"} }),
		Entry("a common name of no node", "the common name admin is not system:node: followed by a node's name", renewal, byToken, func(d *draft) { d.Subject.CommonName = "admin" }),
		Entry("a node name in upper case", "the common name system:node:A is not system:node: followed by a node's name", forNode("A", "a")),

		Entry("an extra usage", `the usage "client auth" is not allowed for this signer`, usages("digital signature", "server auth", "client auth")),
		Entry("the other signer's usage", `the usage "server auth" is not allowed for this signer`, renewal, usages("digital signature", "server auth")),
		Entry("a missing usage", `the usage "digital signature" is missing`, usages("server auth")),
		Entry("another signer", "the signer kubernetes.io/kube-apiserver-client is not one for kubelets", renewal,
			func(d *draft) { d.spec.SignerName = "kubernetes.io/kube-apiserver-client" }),
		Entry("a weak key", "its RSA key has 1024 bits, fewer than 2048", rsaKey(1024)),
	)

	It("a token gets an existing Node's certificate only with AllowRejoin", func(ctx context.Context) {
		Expect(w.admin.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}})).To(Succeed())
		name, o := w.send(ctx, forA(renewal, byToken)), knowing(fleet()...)
		Expect(csr.Approve(ctx, w.user, o)).To(ConsistOf(HaveField("Reason", HavePrefix("a bootstrap token asks for Node a, which exists;"))))
		o.AllowRejoin = true
		Expect(csr.Approve(ctx, w.user, o)).To(ConsistOf(csr.Decision{
			Request: name, Signer: "kubernetes.io/kube-apiserver-client-kubelet", Requester: "system:bootstrap:abcdef",
			Node: "a", Machine: "m-a", Approved: true, Reason: "client certificate for node a of machine m-a",
		}))
	})

	DescribeTable("a request that changes between the check and the write",
		func(ctx context.Context, meddle func(context.Context, *certificatesv1.CertificateSigningRequest) error, approved int, conditions []string) {
			name := w.send(ctx, forA())
			racing := interceptor.NewClient(w.user, interceptor.Funcs{
				SubResourceUpdate: func(ctx context.Context, c client.Client, sub string, obj client.Object, o ...client.SubResourceUpdateOption) error {
					if meddle != nil {
						Expect(meddle(ctx, w.request(ctx, name))).To(Succeed())
						meddle = nil
					}
					return c.SubResource(sub).Update(ctx, obj, o...)
				},
			})
			Expect(csr.Approve(ctx, racing, knowing(fleet()...))).To(HaveLen(approved))
			Expect(w.conditions(ctx, name)).To(Equal(conditions))
		},
		Entry("is approved if it was only labelled", func(ctx context.Context, object *certificatesv1.CertificateSigningRequest) error {
			object.Labels = map[string]string{"seen": "yes"}
			return w.admin.Update(ctx, object)
		}, 1, []string{"Approved"}),
		Entry("stays denied", func(ctx context.Context, object *certificatesv1.CertificateSigningRequest) error {
			object.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: "Denied", Status: "True"}}
			return w.admin.SubResource("approval").Update(ctx, object)
		}, 0, []string{"Denied"}),
		Entry("stays pending if another took its name", func(ctx context.Context, object *certificatesv1.CertificateSigningRequest) error {
			other := forA(also("b")).object()
			other.Name = object.Name
			err := errors.Join(w.admin.Delete(ctx, object), w.admin.Create(ctx, other))
			other.Labels = map[string]string{"new": "yes"} // a fake client starts each object at version 1
			return errors.Join(err, w.admin.Update(ctx, other))
		}, 0, []string(nil)),
	)
}

var _ = Describe("Approve", func() {
	// A real API server refuses these by itself.
	DescribeTable("leaves pending a request with",
		func(ctx context.Context, spoil func(*pem.Block), reason string) {
			w, object := fakeWorld(), forA().object()
			block, _ := pem.Decode(object.Spec.Request)
			spoil(block)
			object.Spec.Request = pem.EncodeToMemory(block)
			Expect(w.admin.Create(ctx, object)).To(Succeed())
			Expect(csr.Approve(ctx, w.user, knowing(fleet()...))).To(ConsistOf(And(HaveField("Approved", false), HaveField("Reason", HavePrefix(reason)))))
		},
		Entry("a wrong signature", func(b *pem.Block) { b.Bytes[len(b.Bytes)-1]++ }, "its signature is not valid"),
		Entry("half its bytes", func(b *pem.Block) { b.Bytes = b.Bytes[:len(b.Bytes)/2] }, "it cannot be parsed"),
		Entry("another kind of block", func(b *pem.Block) { b.Type = "CERTIFICATE" }, "it holds no PEM block"),
	)

	// And these by its NodeRestriction admission, where that is on.
	DescribeTable("leaves pending what another node asks for:",
		func(ctx context.Context, reason string, changes ...change) {
			w := fakeWorld()
			w.send(ctx, forA(append(changes, from("system:node:b", "system:nodes"))...))
			Expect(csr.Approve(ctx, w.user, knowing(fleet()...))).To(ConsistOf(And(HaveField("Approved", false), HaveField("Reason", reason))))
		},
		Entry("to serve", "the requester is system:node:b, not system:node:a"),
		Entry("to log in", "the requester is system:node:b, neither system:node:a nor a bootstrap token", renewal),
	)

	It("goes on after a failed write", func(ctx context.Context) {
		w, broken := fakeWorld(), errors.New("broken")
		w.send(ctx, forA())
		w.send(ctx, forA(renewal))
		next := broken
		decisions, err := csr.Approve(ctx, interceptor.NewClient(w.user, interceptor.Funcs{
			SubResourceUpdate: func(context.Context, client.Client, string, client.Object, ...client.SubResourceUpdateOption) (err error) {
				err, next = next, nil
				return err
			},
		}), knowing(fleet()...))
		Expect(err).To(MatchError(broken))
		Expect(decisions).To(ConsistOf(HaveField("Approved", true)))
	})

	DescribeTable("approves nothing, and says why, with",
		func(ctx context.Context, o csr.Options, want string) {
			w := fakeWorld()
			name := w.send(ctx, forA())
			Expect(csr.Approve(ctx, w.user, o)).Error().To(MatchError(ContainSubstring(want)))
			Expect(w.conditions(ctx, name)).To(BeEmpty())
		},
		Entry("no source of machines", csr.Options{}, "needs Machines or Connector"),
		Entry("a Connector that is not ready", csr.Options{Connector: new(bootstrap.Connector)}, "not ready"),
		Entry("a source that fails", csr.Options{Machines: func(context.Context) ([]bootstrap.Machine, error) { return fleet(), errors.New("no") }}, "list the machines: no"),
		Entry("networks and no Connector", csr.Options{Machines: knowing().Machines, NodeNetworks: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}, "needs a Connector"),
		Entry("a zero network", csr.Options{Connector: new(bootstrap.Connector), NodeNetworks: []netip.Prefix{{}}}, "NodeNetworks[0] is no valid range"),
	)
})
