package handover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// ErrShootMayBeRunning says that the API server's name is in DNS already, although
// this bootstrap cluster has not put it there, or that the lookup gave no clear
// answer. Nothing was written. To go on anyway, put "new-shoot" into
// [Init.SkipChecks].
var ErrShootMayBeRunning = errors.New("the Shoot may be running already")

// Resolver looks names up in DNS. A [*net.Resolver] is one.
type Resolver interface {
	LookupHost(ctx context.Context, name string) ([]string, error)
	LookupCNAME(ctx context.Context, name string) (string, error)
	LookupNS(ctx context.Context, name string) ([]*net.NS, error)
}

// checkNewShoot refuses a Shoot that was set up from another bootstrap cluster.
//
// machine-controller-manager deletes every VM that has the Shoot's tag and no
// Machine in its own cluster, and no setting turns that off. The cloud cannot
// be asked for those VMs without it, so the Shoot's name in DNS is the only sign.
// resolver may be nil.
func (s *Steps) checkNewShoot(ctx context.Context, resolver Resolver) error {
	if slices.Contains(s.config.Init.SkipChecks, "new-shoot") {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	name, err := s.unpublishedName(ctx)
	if name == "" || err != nil {
		return err
	}
	if resolver == nil {
		// The fake network of bootstraptest brings its own names.
		resolver, _ = s.config.Bootstrap.SSH.Via.(Resolver)
	}
	if resolver == nil {
		resolver = &net.Resolver{StrictErrors: true}
	}
	const danger = "If it is, this run would take its name and delete its machines."
	wayOn := errs.GoOrTool("skip the check new-shoot in Init.SkipChecks", "add --skip-check new-shoot")
	switch target, err := lookUp(ctx, resolver, name); {
	case err != nil:
		return fmt.Errorf("%w: DNS cannot tell whether %s exists: %w.\n%s\nRun again where that name's zone can be looked up.\nIf you are sure that it has no machines, %w",
			ErrShootMayBeRunning, name, err, danger, wayOn)
	case target != "":
		return fmt.Errorf("%w: %s points at %.200q, and this bootstrap cluster has not published it.\n%s\n"+
			"Use the bootstrap cluster that made it, or another name and domain. After a tear-down, wait until the record has expired.\n"+
			"If you are sure that it has no machines, %w",
			ErrShootMayBeRunning, name, target, danger, wayOn)
	}
	return nil
}

// unpublishedName returns the API server's DNS name, which should not exist yet. It
// returns "" if there is no such name, or if an earlier run on this bootstrap
// cluster may have published it.
func (s *Steps) unpublishedName(ctx context.Context) (string, error) {
	if wanted := s.config.DNSRecord; wanted != nil {
		deployed := await.Blank(wanted)
		if err := s.get(ctx, deployed); err != nil && !await.Gone(err) {
			return "", err
		}
		// A migrated record is never written again, whatever name the manifests have.
		if deployed.Spec.Name == wanted.Spec.Name || extension.Migrating(deployed) {
			return "", nil
		}
		return wanted.Spec.Name, nil
	}

	// Without a DNSRecord of ours, it is init that publishes the Shoot's domain.
	if err := s.get(ctx, await.Blank(s.config.Bootstrap.Worker)); !await.Gone(err) {
		return "", err
	}
	cluster, err := s.cluster(ctx)
	if err != nil {
		return "", err
	}
	shoot, err := shootIn(cluster)
	if err != nil || shoot.Spec.DNS == nil || shoot.Spec.DNS.Domain == nil {
		return "", err
	}
	return "api." + *shoot.Spec.DNS.Domain, nil
}

// lookUp returns what name points at. It is empty only if a name server that
// knows a zone above the name has said that there is no such name.
func lookUp(ctx context.Context, resolver Resolver, name string) (target string, err error) {
	name = strings.TrimSuffix(name, ".") + "." // with a final dot, no search domain is appended
	if addresses, err := resolver.LookupHost(ctx, name); !noSuchName(err) {
		return strings.Join(addresses, ", "), err
	}
	// On AWS, gardenadm bootstrap makes it an alias for the machine's name, which resolves only in its network.
	if alias, err := resolver.LookupCNAME(ctx, name); !noSuchName(err) {
		return alias, err
	}
	// Seen from outside, every name in a private zone such as corp.internal is
	// missing. A top-level domain does not count, as nobody's records are in it.
	for zone := name; strings.Count(zone, ".") > 1; _, zone, _ = strings.Cut(zone, ".") {
		if _, err := resolver.LookupNS(ctx, zone); !noSuchName(err) {
			return "", err
		}
	}
	return "", errors.New("the name server knows no zone that could hold it, so the zone may be private")
}

func noSuchName(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}
