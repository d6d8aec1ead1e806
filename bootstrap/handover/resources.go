package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// ErrInfrastructureDiffers says that the cluster holds another spec under the
// Infrastructure's name. The error names the fields, and nothing was written.
var ErrInfrastructureDiffers = errors.New("the existing Infrastructure differs")

// DeployInfrastructure deploys [Config.Infrastructure], if set, and waits for it.
// One that matches is not written, except to ask for a retry after an error, and
// one that is migrated, migrating or being restored is left alone.
func (s *Steps) DeployInfrastructure(ctx context.Context) error {
	wanted := s.config.Infrastructure.DeepCopy()
	if wanted == nil {
		return nil
	}
	current, guarded := await.Blank(wanted), false
	setSpec := func(differing []string) error {
		if err := s.mayChange(current, differing, ErrInfrastructureDiffers); err != nil {
			return err
		}
		if len(differing) > 0 && !guarded {
			return guard.ErrDue
		}
		current.Spec = *wanted.Spec.DeepCopy()
		return nil
	}
	if err := s.deploy(ctx, current, wanted, setSpec); !errors.Is(err, guard.ErrDue) {
		return err
	}
	// The guard reads the deployed Worker, and needs a key only if it has to ask a machine.
	machines := s.config.Bootstrap
	machines.Worker, machines.Prepare = await.Blank(machines.Worker), s.addLogin
	if err := bootstrap.CheckNoCluster(ctx, machines); err != nil {
		return err
	}
	guarded = true
	return s.deploy(ctx, current, wanted, setSpec)
}

func (s *Steps) mayChange(obj extension.Object, differing []string, refusal error) error {
	if len(differing) == 0 || s.config.Bootstrap.Update {
		return nil
	}
	return fmt.Errorf("%s: %w in %s; changing it can replace, cut off or delete machines, so set Bootstrap.Update to do that",
		await.Name(obj), refusal, strings.Join(differing, ", "))
}

// checkChanges refuses an Infrastructure or a Worker that differs from the deployed
// one and may not be changed. Deploying it would fail too, but only after other
// objects have been written.
func (s *Steps) checkChanges(ctx context.Context) error {
	check := func(wanted extension.Object, refusal error) error {
		current := await.Blank(wanted)
		if found, err := s.find(ctx, current); !found {
			return err
		}
		s.assumeUnchanged(wanted, current)
		wanted = extension.Admitted(ctx, s.client, current, wanted)
		if err := extension.CheckUpdate(current, wanted); err != nil && s.config.Bootstrap.Update {
			return err
		}
		differing, _, err := extension.Changes(current, wanted)
		if err := errors.Join(err, s.mayChange(current, differing, refusal)); err != nil || len(differing) == 0 || s.config.Bootstrap.Force {
			return err
		}
		if have, ok := current.(*extensionsv1alpha1.Worker); ok && guard.OnlyAddsMachines(differing, have, wanted.(*extensionsv1alpha1.Worker)) {
			return nil
		}
		// Logging in to a machine may need a Bastion, and the preflight writes nothing. So
		// only the objects in the cluster are checked here, and the update itself asks the
		// machine.
		_, err = guard.Judge(ctx, s.client, s.config.Bootstrap.Worker)
		return err
	}
	if wanted := s.config.Infrastructure; wanted != nil {
		if err := check(wanted.DeepCopy(), ErrInfrastructureDiffers); err != nil {
			return err
		}
	}
	return check(s.config.Bootstrap.Worker.DeepCopy(), bootstrap.ErrWorkerDiffers)
}

// assumeUnchanged copies from deployed to wanted the fields that a later phase
// fills in, so that a comparison leaves them out. They are compared when the
// object is deployed.
func (s *Steps) assumeUnchanged(wanted, deployed extension.Object) {
	switch wanted := wanted.(type) {
	case *extensionsv1alpha1.Infrastructure:
		if s.fromShoot {
			wanted.Spec.SSHPublicKey = deployed.(*extensionsv1alpha1.Infrastructure).Spec.SSHPublicKey
		}
	case *extensionsv1alpha1.Worker:
		want, have := &wanted.Spec, deployed.(*extensionsv1alpha1.Worker).Spec
		want.InfrastructureProviderStatus = cmp.Or(want.InfrastructureProviderStatus, have.InfrastructureProviderStatus)
		if s.fromShoot {
			want.SSHPublicKey = have.SSHPublicKey
		}
		for i := range want.Pools {
			if ref := &want.Pools[i].UserDataSecretRef; ref.Name == "" && len(have.Pools) > 0 {
				*ref = have.Pools[0].UserDataSecretRef
			}
		}
	}
}

// deploy brings an extension resource up to date and waits for it. It reads the
// object into current, and calls setSpec before it writes that.
func (s *Steps) deploy(ctx context.Context, current, wanted extension.Object, setSpec func(differing []string) error) error {
	request, cancel := s.bounded(ctx)
	defer cancel()
	since, err := extension.Deploy(request, s.client, current, func(exists bool) (write bool, err error) {
		var differing []string
		if exists {
			if differing, write, err = extension.Changes(current, extension.Admitted(request, s.client, current, wanted)); !write {
				return false, err
			}
		}
		copyMetadata(current, wanted)
		return true, setSpec(differing)
	})
	if err != nil {
		return err
	}
	if extension.Migrating(current) {
		flow.Status(ctx, "already migrated")
		return nil
	}
	return extension.Wait(ctx, s.client, current, since, s.config.Timeout)
}

// DeployDNSRecord deploys [Config.DNSRecord], if set, and waits for it. One that
// is migrated or migrating is left alone.
//
// If it has no values, it gets the first of these that the chosen machine has:
// InternalIP, InternalDNS, ExternalIP, ExternalDNS, Hostname. Gardener accepts only
// fully qualified names. A machine that reports only a short name, as on GCP and
// Azure, is asked for its IP with "printenv SSH_CONNECTION".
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
	current := await.Blank(wanted)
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
	return netip.Addr{}, fmt.Errorf("SSH_CONNECTION is %.100q, which has no IP that other machines can reach", strings.TrimSpace(string(out)))
}
