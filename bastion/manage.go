package bastion

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// Info describes a Bastion that this package made. It holds no secret.
type Info struct {
	// Namespace, Name and Type are the resource's.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Type      string `json:"type"`
	// Created is when the resource was created, by the cluster's clock.
	Created time.Time `json:"created"`
	// Holder is the run whose options configure the Bastion, as "host/process
	// ID/token". That run may have been killed. Empty: no run holds it.
	Holder string `json:"holder,omitempty"`
	// Kept says that it stays when its last user closes; see [Options.Keep].
	Kept bool `json:"kept,omitempty"`
	// Irreplaceable says that no other can be made; see [Bastion.MarkIrreplaceable].
	Irreplaceable bool `json:"irreplaceable,omitempty"`
	// Phase is its state in words for a person, such as "Create Succeeded".
	Phase string `json:"phase"`
	// Host is its IP address or, without one, its name. Empty: none yet.
	Host string `json:"host,omitempty"`
	// Ingress lists the ranges that it admits.
	Ingress []netip.Prefix `json:"ingress"`
}

// List returns the Bastions that this package made in a namespace, or in all if
// namespace is empty, sorted by namespace and name.
func List(ctx context.Context, c client.Reader, namespace string) ([]Info, error) {
	var list extensionsv1alpha1.BastionList
	if err := await.List(ctx, c, &list, client.InNamespace(namespace), client.MatchingLabels{extension.OwnerLabel: extension.Owner}); err != nil {
		return nil, err
	}
	infos := make([]Info, len(list.Items))
	for i := range list.Items {
		obj := &list.Items[i]
		infos[i] = Info{
			Namespace: obj.Namespace, Name: obj.Name, Type: obj.Spec.Type, Created: obj.CreationTimestamp.Time,
			Holder: holderOf(obj), Kept: keepingOf(obj) != notKept, Phase: extension.Judge(obj, extension.Baseline{}).Phase, Ingress: ingressOf(obj),
			Irreplaceable: keepingOf(obj) == irreplaceable,
		}
		if hosts := hostsOf(obj); len(hosts) > 0 {
			infos[i].Host = hosts[0]
		}
	}
	slices.SortFunc(infos, func(a, b Info) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return infos, nil
}

// Remove deletes a Bastion, even if other runs use it or have kept it. It waits
// up to 15 minutes until the Bastion is gone, and then deletes its keys. It is
// no error if either is gone already. If this package did not make the Bastion,
// Remove leaves it alone and returns [ErrNotOurs].
func Remove(ctx context.Context, c client.Client, namespace, name string) error {
	obj := resourceAt(client.ObjectKey{Namespace: namespace, Name: name})
	going, err := extension.DeleteIf(ctx, c, obj, func() bool { return extension.Ours(obj) })
	if err != nil {
		return err
	}
	if !going {
		return checkOurs(obj)
	}
	return finishDeletion(ctx, c, obj, defaultTimeout)
}

// Access is what another SSH client needs to jump through a bastion.
type Access struct {
	// Host is an IP address without brackets, or a name. It is safe to write into
	// an ssh_config, and so is User.
	Host string
	// Port is where the SSH server is reached.
	Port int
	// User is the login.
	User string
	// HostKey is the bastion's host key. It is nil if the Bastion was opened with
	// [Options.HostKeys], since we then do not know the key.
	HostKey ssh.PublicKey
	// ClientKey is the private key to log in with, as OpenSSH stores it. It allows
	// forwarding (ssh -J or -W) and no command.
	ClientKey []byte `json:"-"`
}

// String returns "user@host:port", which keeps the key out of logs.
func (a Access) String() string {
	return a.User + "@" + net.JoinHostPort(a.Host, strconv.Itoa(a.Port))
}

// ReadAccess returns what an SSH client needs to log in to a Bastion. It writes
// nothing and does not wait: a Bastion without an address is an error. The
// error matches [ErrGone] or [ErrNotOurs] where one of them is the cause.
func ReadAccess(ctx context.Context, c client.Reader, namespace, name string) (Access, error) {
	d, err := readDeployment(ctx, c, client.ObjectKey{Namespace: namespace, Name: name})
	if err != nil {
		return Access{}, err
	}
	hosts := hostsOf(d.obj)
	if len(hosts) == 0 {
		return Access{}, fmt.Errorf("%s has no usable address yet (%s); wait until it is ready",
			await.Name(d.obj), extension.Judge(d.obj, d.since).Phase)
	}
	access := Access{Host: hosts[0], ClientKey: d.keys.client.private}
	access.User, access.Port = loginOf(d.obj)
	if d.keys.host.in(d.obj) {
		access.HostKey = d.keys.host.PublicKey()
	}
	return access, nil
}

// readDeployment reads a Bastion that some run has deployed.
func readDeployment(ctx context.Context, c client.Reader, key client.ObjectKey) (*deployment, error) {
	d := &deployment{obj: resourceAt(key)}
	err := await.Retry(ctx, func(ctx context.Context) error {
		found, err := await.Find(ctx, c, d.obj)
		if !found || d.obj.DeletionTimestamp != nil {
			return cmp.Or(err, fmt.Errorf("%w, or was never deployed", ErrGone))
		}
		if err := checkOurs(d.obj); err != nil {
			return err
		}
		d.keys, err = keysOf(ctx, c, d.obj)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read Bastion %s: %w", key, err)
	}
	return d, nil
}
