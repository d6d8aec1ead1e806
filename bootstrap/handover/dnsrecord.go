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
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// DeployDNSRecord deploys [Config.DNSRecord], if set, and waits for it. One that
// is migrated or migrating is left alone.
//
// If it has no values, it gets the chosen machine's IP address: its InternalIP, or
// else its ExternalIP. A machine that reports neither, or an internal name in place
// of the first, is asked with "printenv SSH_CONNECTION". The record is never a
// CNAME, since init writes an A record and DNS allows none beside a CNAME.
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
		if err := s.deleteAlias(ctx, wanted); err != nil {
			return err
		}
	}
	current := await.Blank(wanted)
	return s.deploy(ctx, current, wanted, func(extension.Diff) error {
		current.Spec = *wanted.Spec.DeepCopy()
		return nil
	})
}

// deleteAlias deletes the CNAME that an earlier release has deployed in wanted's
// place, because a DNSRecord's type cannot be changed.
func (s *Steps) deleteAlias(ctx context.Context, wanted *extensionsv1alpha1.DNSRecord) error {
	request, cancel := s.bounded(ctx)
	defer cancel()
	deployed := await.Blank(wanted)
	going, err := extension.DeleteIf(request, s.client, deployed, func() bool {
		return deployed.Spec.RecordType == extensionsv1alpha1.DNSRecordTypeCNAME && !extension.Migrating(deployed)
	})
	if err != nil || !going {
		return err
	}
	return extension.WaitDeleted(ctx, s.client, deployed, s.config.Timeout)
}

func (s *Steps) recordValue(ctx context.Context, conn *bootstrap.Connector) (extensionsv1alpha1.DNSRecordType, string, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	machine, _, err := s.chosen(ctx, conn)
	if err != nil {
		return "", "", err
	}
	ip := reportedIP(machine)
	if !ip.IsValid() {
		if ip, err = reachedAt(ctx, conn, machine.Name); err != nil {
			return "", "", fmt.Errorf("machine %s reports no IP for the DNSRecord, and did not tell it: %w; give the DNSRecord values", machine.Name, err)
		}
	}
	kind, value := ipRecord(ip)
	return kind, value, nil
}

// reportedIP returns the machine's best address if that is an IP, and otherwise the
// zero Addr. A host name or a name without a dot may resolve nowhere but on the
// machine, so any IP is better than those.
func reportedIP(machine bootstrap.Machine) netip.Addr {
	addresses := slices.DeleteFunc(slices.Clone(machine.Addresses), func(a corev1.NodeAddress) bool {
		_, err := netip.ParseAddr(a.Address)
		return a.Type == corev1.NodeHostName && err != nil
	})
	target, _ := sshtarget.FromAddresses(machine.Name, addresses, sshtarget.ViaBastion)
	for _, address := range target.Addrs {
		ip, err := netip.ParseAddr(strings.Trim(address, "[]"))
		if err == nil || len(validation.IsFullyQualifiedDomainName(nil, strings.ToLower(address))) == 0 {
			return ip
		}
	}
	return netip.Addr{}
}

func ipRecord(ip netip.Addr) (extensionsv1alpha1.DNSRecordType, string) {
	if ip = ip.Unmap(); ip.Is4() {
		return extensionsv1alpha1.DNSRecordTypeA, ip.String()
	}
	return extensionsv1alpha1.DNSRecordTypeAAAA, ip.WithZone("").String()
}

// reachedAt returns the IP on the machine's side of our SSH connection, which is
// what its name resolved to. It runs the command without sudo, since sudo drops
// SSH_CONNECTION.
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
	return netip.Addr{}, flow.Permanent(fmt.Errorf("SSH_CONNECTION is %.100q, which has no IP that other machines can reach", strings.TrimSpace(string(out))))
}
