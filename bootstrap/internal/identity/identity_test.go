package identity_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestIdentity(t *testing.T) { suite.Run(t, "identity") }

var _ = DescribeTable("Of gives node names, DNS names and IPs",
	func(selfManaged bool, kind corev1.NodeAddressType, address, want string) {
		id := identity.Of(bootstrap.Machine{Name: "m", SelfManaged: selfManaged, Addresses: []corev1.NodeAddress{{Type: kind, Address: address}}})
		Expect(fmt.Sprint(id.NodeNames, id.DNSNames, id.IPs)).To(Equal(want))
	},
	Entry("for a Hostname", true, corev1.NodeHostName, "VM.lan.", "[vm.lan] [vm.lan] []"),
	Entry("for a Hostname that is an IP, as a kubelet takes it", false, corev1.NodeHostName, "192.0.2.1", "[192.0.2.1] [] [192.0.2.1]"),
	Entry("for an ExternalDNS, which names no Node", false, corev1.NodeExternalDNS, "vm.example.com", "[] [vm.example.com] []"),
	Entry("for a self-managed machine without a name", true, corev1.NodeInternalIP, "fe80::1%eth0", "[m] [m] [fe80::1]"),
	Entry("for an IP that is none", false, corev1.NodeInternalIP, "vm", "[] [] []"),
	Entry("for a letter that only looks like K", false, corev1.NodeHostName, "\u212a", "[\u212a] [\u212a] []"),
)
