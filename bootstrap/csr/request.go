package csr

import (
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

const (
	nodeUserPrefix     = "system:node:"
	tokenUserPrefix    = "system:bootstrap:"
	groupNodes         = "system:nodes"
	groupBootstrappers = "system:bootstrappers"
	groupAuthenticated = "system:authenticated"
	oidSubjectAltName  = "2.5.29.17"
	minRSABits         = 2048
)

// request is a well-formed request of a kubelet.
type request struct {
	node     string
	serving  bool
	byToken  bool
	dnsNames []string
	ips      []netip.Addr
}

// inspect parses a request and makes the checks that do not depend on the
// machines. Its error is the reason why the request stays pending. Even then,
// the result has the node's name if the request has a valid one.
func inspect(spec certificatesv1.CertificateSigningRequestSpec) (request, error) {
	r := request{serving: spec.SignerName == certificatesv1.KubeletServingSignerName}
	if !r.serving && spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName {
		return r, fmt.Errorf("the signer %s is not one for kubelets", safetext.Word(spec.SignerName))
	}
	parsed, err := parse(spec.Request)
	if err != nil {
		return r, err
	}
	r.node, err = nodeOf(parsed)
	if err != nil {
		return r, err
	}
	r.byToken = !r.serving && strings.HasPrefix(spec.Username, tokenUserPrefix)
	r.dnsNames = parsed.DNSNames
	for _, raw := range parsed.IPAddresses {
		ip, _ := netip.AddrFromSlice(raw)
		r.ips = append(r.ips, ip.Unmap())
	}
	return r, cmp.Or(r.checkRequester(spec), r.checkUsages(spec.Usages), r.checkExtensions(parsed))
}

func parse(data []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(data) // like the signer, we read only the first block
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("it holds no PEM block of the type CERTIFICATE REQUEST")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("it cannot be parsed: %s", safetext.Word(err.Error()))
	}
	if key, ok := parsed.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
		return nil, fmt.Errorf("its RSA key has %d bits, fewer than %d", key.N.BitLen(), minRSABits)
	}
	if err := parsed.CheckSignature(); err != nil {
		return nil, fmt.Errorf("its signature is not valid: %w", err)
	}
	return parsed, nil
}

func nodeOf(parsed *x509.CertificateRequest) (string, error) {
	subject := parsed.Subject
	node, isNode := strings.CutPrefix(subject.CommonName, nodeUserPrefix)
	switch {
	case !isNode || len(validation.IsDNS1123Subdomain(node)) > 0:
		return "", fmt.Errorf("the common name %s is not %s followed by a node's name", safetext.Word(subject.CommonName), nodeUserPrefix)
	case !slices.Equal(subject.Organization, []string{groupNodes}):
		return node, fmt.Errorf("the subject's organization is %s, not %s alone", safetext.Word(strings.Join(subject.Organization, ",")), groupNodes)
	case len(subject.Names) != 2:
		return node, errors.New("the subject holds more than a common name and an organization")
	}
	return node, nil
}

func (r request) checkRequester(spec certificatesv1.CertificateSigningRequestSpec) error {
	group := groupNodes
	switch user := nodeUserPrefix + r.node; {
	case r.byToken:
		group = groupBootstrappers
	case spec.Username != user && r.serving:
		return fmt.Errorf("the requester is %s, not %s", safetext.Word(spec.Username), user)
	case spec.Username != user:
		return fmt.Errorf("the requester is %s, neither %s nor a bootstrap token", safetext.Word(spec.Username), user)
	}
	if !slices.Contains(spec.Groups, group) {
		return fmt.Errorf("the requester is not in the group %s", group)
	}
	for _, has := range spec.Groups {
		// A token's auth-extra-groups, such as kubeadm's, all have this prefix.
		tokenGroup := r.byToken && strings.HasPrefix(has, groupBootstrappers+":")
		if has != group && has != groupAuthenticated && !tokenGroup {
			return fmt.Errorf("the requester is in the group %s, which no kubelet is", safetext.Word(has))
		}
	}
	return nil
}

func (r request) checkUsages(usages []certificatesv1.KeyUsage) error {
	purpose := certificatesv1.UsageClientAuth
	if r.serving {
		purpose = certificatesv1.UsageServerAuth
	}
	required := []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, purpose}
	for _, usage := range usages {
		if !slices.Contains(required, usage) && usage != certificatesv1.UsageKeyEncipherment {
			return fmt.Errorf("the usage %.40q is not allowed for this signer", usage)
		}
	}
	for _, usage := range required {
		if !slices.Contains(usages, usage) {
			return fmt.Errorf("the usage %q is missing", usage)
		}
	}
	return nil
}

// checkExtensions allows no X.509 extension but a serving certificate's DNS
// names and IPs. kube-controller-manager would drop others, but another signer
// may copy them into the certificate.
func (r request) checkExtensions(parsed *x509.CertificateRequest) error {
	var names []asn1.RawValue
	for _, extension := range parsed.Extensions {
		if id := extension.Id.String(); id != oidSubjectAltName {
			return fmt.Errorf("it asks for the extension %s, which no kubelet does", safetext.Word(id))
		}
		if rest, err := asn1.Unmarshal(extension.Value, &names); err != nil || len(rest) > 0 {
			return errors.New("its alternative names cannot be parsed")
		}
	}
	switch {
	case !r.serving && len(names) > 0:
		return errors.New("it holds alternative names, which a client certificate must not")
	case len(names) != len(r.dnsNames)+len(r.ips):
		return errors.New("it holds an e-mail address, a URI or another name that is neither a DNS name nor an IP")
	case r.serving && len(names) == 0:
		return errors.New("it holds neither a DNS name nor an IP")
	}
	return nil
}
