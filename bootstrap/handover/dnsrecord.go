package handover

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// DeployDNSRecord deploys [Config.DNSRecord], if set, and waits for it. One that
// is migrated or migrating is left alone.
//
// Unless it has values, it gets the chosen machine's InternalIP, InternalDNS,
// ExternalIP, ExternalDNS or Hostname, whichever that has first. Gardener takes
// only fully qualified names, so a machine with no other, as on GCP and Azure, is
// asked at which IP we reached it: "printenv SSH_CONNECTION".
func (s *Steps) DeployDNSRecord(ctx context.Context, conn *bootstrap.Connector) error {
	wanted := s.config.DNSRecord.DeepCopy()
	if wanted == nil {
		return nil
	}
	if len(wanted.Spec.Values) == 0 {
		kind, value, err := s.recordValue(ctx, conn)
		if err != nil {
			return err
		}
		wanted.Spec.RecordType, wanted.Spec.Values = kind, []string{value}
	}
	current := &extensionsv1alpha1.DNSRecord{ObjectMeta: s.meta(wanted.Name)}
	return s.deploy(ctx, current, wanted, func([]string) error {
		current.Spec = *wanted.Spec.DeepCopy()
		return nil
	})
}

func (s *Steps) recordValue(ctx context.Context, conn *bootstrap.Connector) (extensionsv1alpha1.DNSRecordType, string, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	machine, _, err := s.chosen(ctx, conn)
	if err != nil {
		return "", "", err
	}
	if kind, value := recordFor(machine); value != "" {
		return kind, value, nil
	}
	ip, err := reachedAt(ctx, conn, machine.Name)
	if err != nil {
		return "", "", fmt.Errorf("machine %s reports no IP or fully qualified name for the DNSRecord, and did not tell its IP: %w; give the DNSRecord values", machine.Name, err)
	}
	kind, value := ipRecord(ip)
	return kind, value, nil
}

// recordFor returns the best address that a DNSRecord can hold, or none.
func recordFor(machine bootstrap.Machine) (extensionsv1alpha1.DNSRecordType, string) {
	// A host name is the last resort: it may resolve nowhere but on the machine.
	others := slices.DeleteFunc(slices.Clone(machine.Addresses), func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeHostName })
	for _, addresses := range [][]corev1.NodeAddress{others, machine.Addresses} {
		target, _ := sshtarget.FromAddresses(machine.Name, addresses, sshtarget.ViaBastion)
		for _, address := range target.Addrs {
			if ip, err := netip.ParseAddr(strings.Trim(address, "[]")); err == nil {
				return ipRecord(ip)
			}
			if name := strings.ToLower(address); len(validation.IsFullyQualifiedDomainName(nil, name)) == 0 {
				return extensionsv1alpha1.DNSRecordTypeCNAME, name
			}
		}
	}
	return "", ""
}

func ipRecord(ip netip.Addr) (extensionsv1alpha1.DNSRecordType, string) {
	if ip = ip.Unmap(); ip.Is4() {
		return extensionsv1alpha1.DNSRecordTypeA, ip.String()
	}
	return extensionsv1alpha1.DNSRecordTypeAAAA, ip.WithZone("").String()
}

// reachedAt returns the machine's own end of our login, which is what its name
// resolved to. It asks as the login user, since sudo drops the variable.
func reachedAt(ctx context.Context, conn *bootstrap.Connector, machine string) (netip.Addr, error) {
	login, err := conn.Connect(ctx, machine)
	if err != nil {
		return netip.Addr{}, err
	}
	defer login.Close()
	out, err := login.Command("printenv", "SSH_CONNECTION").Output(ctx)
	if err != nil {
		return netip.Addr{}, err
	}
	// Our address and port, then the machine's.
	if fields := strings.Fields(string(out)); len(fields) == 4 {
		if ip, err := netip.ParseAddr(fields[2]); err == nil && ip.IsGlobalUnicast() {
			return ip, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("SSH_CONNECTION is %.100q, which has no IP that other machines can reach", strings.TrimSpace(string(out)))
}
