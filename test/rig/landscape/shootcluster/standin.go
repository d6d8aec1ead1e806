package shootcluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const taintUninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

// KubeletStandIn is no kubelet. It only makes the calls that one started with
// --cloud-provider=external and serverTLSBootstrap makes to join a cluster.
type KubeletStandIn struct {
	// Token logs in with a bootstrap token, to a cluster that has a signer.
	Token *rest.Config
	// Node is the name to register.
	Node string
	// Say is told of each step. Nil: silent.
	Say func(string)
}

// Joined is what a [KubeletStandIn] was given.
type Joined struct {
	// Client logs in with the client certificate, and User is who the API server
	// takes it for.
	Client client.Client
	User   authenticationv1.UserInfo
	// Serving is the serving certificate.
	Serving *x509.Certificate
}

// Join asks for a client certificate with the bootstrap token, registers a
// tainted Node with it, waits until that has an IP, and asks for a serving
// certificate for its addresses. It returns when that is signed.
func (k KubeletStandIn) Join(ctx context.Context) (joined Joined, err error) {
	if joined.Client, joined.User, err = k.logIn(ctx); err != nil {
		return Joined{}, err
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.Node, Labels: map[string]string{corev1.LabelHostname: k.Node}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: taintUninitialized, Value: "true", Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: k.Node}}},
	}
	if err := joined.Client.Create(ctx, node); err != nil {
		return Joined{}, fmt.Errorf("register Node %s: %w", k.Node, err)
	}
	k.say("logged in as %s and registered a tainted Node", joined.User.Username)

	var template x509.CertificateRequest
	if err := poll(ctx, "an IP on the Node", func(ctx context.Context) (bool, error) {
		err := joined.Client.Get(ctx, client.ObjectKeyFromObject(node), node)
		template = servingTemplate(node)
		return len(template.IPAddresses) > 0, err
	}); err != nil {
		return Joined{}, err
	}
	certPEM, _, err := k.certificate(ctx, joined.Client, certificatesv1.KubeletServingSignerName, certificatesv1.UsageServerAuth, template)
	if err != nil {
		return Joined{}, err
	}
	certs, err := certutil.ParseCertsPEM(certPEM)
	if err != nil {
		return Joined{}, err
	}
	joined.Serving = certs[0]
	k.say("got a serving certificate for %v %v", joined.Serving.DNSNames, joined.Serving.IPAddresses)
	return joined, nil
}

func (k KubeletStandIn) logIn(ctx context.Context) (client.Client, authenticationv1.UserInfo, error) {
	var (
		review authenticationv1.SelfSubjectReview
		config = rest.AnonymousClientConfig(k.Token)
	)
	token, err := client.New(k.Token, client.Options{})
	if err != nil {
		return nil, review.Status.UserInfo, err
	}
	config.CertData, config.KeyData, err = k.certificate(ctx, token,
		certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.UsageClientAuth, x509.CertificateRequest{})
	if err != nil {
		return nil, review.Status.UserInfo, err
	}
	node, err := client.New(config, client.Options{})
	if err == nil {
		err = poll(ctx, "a login with the certificate", func(ctx context.Context) (bool, error) { return true, node.Create(ctx, &review) })
	}
	return node, review.Status.UserInfo, err
}

func servingTemplate(node *corev1.Node) (template x509.CertificateRequest) {
	for _, a := range node.Status.Addresses {
		if ip := net.ParseIP(a.Address); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if !slices.Contains(template.DNSNames, a.Address) {
			template.DNSNames = append(template.DNSNames, a.Address)
		}
	}
	return template
}

// certificate sends a request with a new key, and waits until it is signed.
func (k KubeletStandIn) certificate(ctx context.Context, c client.Client, signer string, usage certificatesv1.KeyUsage, template x509.CertificateRequest) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.Subject = pkix.Name{CommonName: "system:node:" + k.Node, Organization: []string{"system:nodes"}}
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec:       certificatesv1.CertificateSigningRequestSpec{SignerName: signer, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, usage}},
	}
	if request.Spec.Request, err = certutil.MakeCSRFromTemplate(key, &template); err != nil {
		return nil, nil, err
	}
	if err := poll(ctx, "the right to send a request", func(ctx context.Context) (bool, error) { return true, c.Create(ctx, request) }); err != nil {
		return nil, nil, err
	}
	k.say("sent request %s for %s", request.Name, usage)
	if err := poll(ctx, "the certificate of "+request.Name, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(request), request)
		return len(request.Status.Certificate) > 0, err
	}); err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return request.Status.Certificate, keyPEM, err
}

// poll tries again after any error, as a kubelet does.
func poll(ctx context.Context, what string, try func(context.Context) (bool, error)) error {
	var last error
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (done bool, _ error) {
		done, last = try(ctx)
		return done && last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w", what, errors.Join(err, last))
	}
	return nil
}

func (k KubeletStandIn) say(format string, args ...any) {
	if k.Say != nil {
		k.Say(fmt.Sprintf(format, args...))
	}
}
