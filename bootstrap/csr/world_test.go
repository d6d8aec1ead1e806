package csr_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/test/rig/landscape/shootcluster"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// world is a cluster's administrator, and the user that the package runs as.
type world struct {
	admin, user client.WithWatch
	cluster     *shootcluster.Cluster // nil for a fake client
}

func fakeWorld() *world {
	c := fake.NewClientBuilder().WithObjectTracker(clienttesting.NewObjectTracker(scheme.Scheme, nil)).Build()
	return &world{admin: c, user: c}
}

var _ = Describe("On a fake client", suite.FakeClock, func() {
	w := new(world)
	BeforeEach(func() { *w = *fakeWorld() })
	describeApprove(w)
	describeRun(w)
})

var _ = Describe("On a real API server, with only the documented rights", Label("real"), Ordered, ContinueOnFailure, func() {
	w := new(world)
	BeforeAll(func(ctx context.Context) {
		var err error
		w.cluster, err = shootcluster.Start(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(w.cluster.Close)
		Expect(w.cluster.StartSigner()).To(Succeed())
		w.admin = w.cluster.Client

		// Anyone may ask here, so that the wrong requesters get as far as the approver.
		Expect(w.admin.Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "anyone-may-ask"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:node-bootstrapper"},
			Subjects:   []rbacv1.Subject{{Kind: "Group", Name: "system:authenticated"}},
		})).To(Succeed())
		w.user, err = w.cluster.AddUser(ctx, "approver", nil, documentedRights()...)
		Expect(err).NotTo(HaveOccurred())
		Eventually(w.user.Get).WithArguments(ctx, client.ObjectKey{Name: "none"}, &corev1.Node{}).Should(MatchError(ContainSubstring("not found")))
	})
	AfterEach(func(ctx context.Context) {
		Expect(w.admin.DeleteAllOf(ctx, &certificatesv1.CertificateSigningRequest{})).To(Succeed())
		Expect(w.admin.DeleteAllOf(ctx, &corev1.Node{})).To(Succeed())
	})
	describeApprove(w)
	describeRun(w)
	describeJoin(w)
})

func documentedRights() []rbacv1.PolicyRule {
	group := []string{"certificates.k8s.io"}
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}},
		{APIGroups: group, Resources: []string{"certificatesigningrequests"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: group, Resources: []string{"certificatesigningrequests/approval"}, Verbs: []string{"update"}},
		{APIGroups: group, Resources: []string{"signers"}, Verbs: []string{"approve"},
			ResourceNames: []string{"kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"}},
	}
}

// draft is a request before it is signed and sent.
type draft struct {
	x509.CertificateRequest
	spec certificatesv1.CertificateSigningRequestSpec
	key  crypto.Signer
}

type change = func(*draft)

// serving returns a right request for the names and IPs, after the changes.
func serving(node string, names []string, changes ...change) *draft {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	d := &draft{key: key, spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: "kubernetes.io/kubelet-serving", Usages: []certificatesv1.KeyUsage{"digital signature", "server auth"},
		Username: "system:node:" + node, Groups: []string{"system:nodes", "system:authenticated"},
	}}
	d.Subject = pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	for _, change := range slices.Concat([]change{also(names...)}, changes) {
		change(d)
	}
	return d
}

func also(names ...string) change {
	return func(d *draft) {
		for _, name := range names {
			if ip := net.ParseIP(name); ip != nil {
				d.IPAddresses = append(d.IPAddresses, ip)
			} else {
				d.DNSNames = append(d.DNSNames, name)
			}
		}
	}
}

// renewal makes a client request of the node itself.
func renewal(d *draft) {
	d.spec.SignerName, d.spec.Usages = "kubernetes.io/kube-apiserver-client-kubelet", []certificatesv1.KeyUsage{"digital signature", "client auth"}
	d.DNSNames, d.IPAddresses = nil, nil
}

func from(user string, groups ...string) change {
	return func(d *draft) {
		d.spec.Username, d.spec.Groups = user, slices.Concat(groups, []string{"system:authenticated"})
	}
}

func byToken(d *draft) { from("system:bootstrap:abcdef", "system:bootstrappers")(d) }

func (d *draft) object() *certificatesv1.CertificateSigningRequest {
	GinkgoHelper()
	object := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"}, Spec: d.spec}
	var err error
	object.Spec.Request, err = certutil.MakeCSRFromTemplate(d.key, &d.CertificateRequest)
	Expect(err).NotTo(HaveOccurred())
	return object
}

// send returns the request's name. A real server fills in who sent it.
func (w *world) send(ctx context.Context, d *draft) string {
	GinkgoHelper()
	sender := client.Client(w.admin)
	if w.cluster != nil {
		config := rest.CopyConfig(w.cluster.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: d.spec.Username, Groups: d.spec.Groups}
		var err error
		sender, err = client.New(config, client.Options{Mapper: w.admin.RESTMapper()})
		Expect(err).NotTo(HaveOccurred())
	}
	object := d.object()
	Expect(sender.Create(ctx, object)).To(Succeed())
	return object.Name
}

func (w *world) request(ctx context.Context, name string) *certificatesv1.CertificateSigningRequest {
	GinkgoHelper()
	var object certificatesv1.CertificateSigningRequest
	Expect(w.admin.Get(ctx, client.ObjectKey{Name: name}, &object)).To(Succeed())
	return &object
}

func (w *world) conditions(ctx context.Context, name string) (types []string) {
	for _, c := range w.request(ctx, name).Status.Conditions {
		types = append(types, string(c.Type))
	}
	return types
}

func fleet() []bootstrap.Machine {
	return []bootstrap.Machine{
		{Name: "m-a", Addresses: addresses("Hostname", "A", "InternalDNS", "a.lan", "ExternalDNS", "a.example.com", "InternalIP", "192.0.2.1",
			"InternalIP", "2001:DB8:0::1", "ExternalIP", "203.0.113.1", "ExternalDNS", "both.example.com", "ExternalIP", "203.0.113.9")},
		{Name: "m-b", Addresses: addresses("Hostname", "b", "InternalIP", "192.0.2.2", "ExternalDNS", "both.example.com", "ExternalIP", "203.0.113.9")},
		{Name: "m-c", Addresses: addresses("Hostname", "twin")},
		{Name: "m-d", Addresses: addresses("InternalDNS", "twin")},
		{Name: "m-e", Addresses: addresses("Hostname", "aws")},
		{Name: "metal", SelfManaged: true, Addresses: addresses("ExternalIP", "203.0.113.3")},
	}
}

// source is a list of machines that a spec can change.
type source struct {
	mu       sync.Mutex
	machines []bootstrap.Machine
}

func (s *source) set(machines ...bootstrap.Machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machines = machines
}

func (s *source) list(context.Context) ([]bootstrap.Machine, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machines, nil
}

func knowing(machines ...bootstrap.Machine) csr.Options {
	return csr.Options{Machines: (&source{machines: machines}).list}
}
