package csr

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	certutil "k8s.io/client-go/util/cert"
)

const procNet = `Main:
  +-- 0.0.0.0/0 3 0 5
     |-- 0.0.0.0
        /0 universe UNICAST
     +-- 192.0.2.0/24 2 0 2
        |-- 192.0.2.0
           /24 link UNICAST
        |-- 192.0.2.7
           /32 link UNICAST
           /32 host LOCAL
        |-- 192.0.2.9
           /32 link UNICAST
        |-- 192.0.2.255
           /32 link BROADCAST
Local:
        |-- 192.0.2.7
           /32 host LOCAL
20010db8000000000000000000000007 02 40 00 80     eth0
`

func TestParseInterfacesTakesOnlyOwnAddresses(t *testing.T) {
	NewWithT(t).Expect(fmt.Sprint(parseInterfaces(procNet))).To(Equal("[192.0.2.7 2001:db8::7]"))
}

func FuzzParseInterfaces(f *testing.F) {
	f.Add(procNet)
	f.Fuzz(func(t *testing.T, out string) {
		for _, ip := range parseInterfaces(out) {
			NewWithT(t).Expect(ip.IsValid() && ip.Zone() == "").To(BeTrue())
		}
	})
}

// FuzzInspect holds that whatever a requester writes, only a node's own request
// passes, and the reason for any other is one printable line.
func FuzzInspect(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	f.Add("system:node:a", "system:nodes", "system:node:a", "system:nodes", "server auth", "a")
	f.Add("system:node:\x1b", "a\nb", "system:bootstrap:abcdef", "system:bootstrappers", "\r", "")
	f.Fuzz(func(t *testing.T, commonName, organization, user, group, usage, name string) {
		g := NewWithT(t)
		// What cannot be encoded leaves data empty, which is a case too.
		data, _ := certutil.MakeCSRFromTemplate(key, &x509.CertificateRequest{
			Subject: pkix.Name{CommonName: commonName, Organization: []string{organization}}, DNSNames: []string{name},
		})
		r, err := inspect(certificatesv1.CertificateSigningRequestSpec{
			SignerName: certificatesv1.KubeletServingSignerName, Request: data, Username: user, Groups: []string{group},
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.KeyUsage(usage)},
		})
		if err != nil {
			g.Expect(strings.ContainsFunc(err.Error(), unicode.IsControl)).To(BeFalse(), "%q", err)
			return
		}
		g.Expect([]string{commonName, user, organization, group, usage}).
			To(Equal([]string{"system:node:" + r.node, commonName, "system:nodes", "system:nodes", "server auth"}))
	})
}
