package handover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/internal/localfile"
)

const (
	inventoryFile = "inventory.yaml"
	sshKeyFile    = "ssh-key"
)

// exportedFile has a nil content if there is nothing to save under its name.
type exportedFile struct {
	name    string
	content []byte
}

// Export writes to dir what would be lost with the bootstrap cluster, and returns
// the names of the files:
//
//	inventory.yaml  conn's machines with their addresses, logins and host keys, for [inventory.Read]
//	known_hosts     the same host keys for OpenSSH, under each machine's name
//	ssh-key         [SSHKey], if the cluster holds one
//	kubeconfig      the one that init's machine has today, or else [Kubeconfig], if there is one
//
// conn comes from c, and the host keys are those that its logins have verified.
// A provider ID is saved in the form that the Node has, or not at all if that is
// not known. If only the kubeconfig cannot be got, the other files are written
// and returned beside the error.
//
// The files get the mode 0600, and replace those of an earlier export of the same
// machines. If dir holds another key, or files of these names from elsewhere,
// nothing is written. dir is made with 0700; one that exists and is open to others
// is taken only if it is empty, and then gets that mode too.
func Export(ctx context.Context, c bootstrap.Config, conn *bootstrap.Connector, dir string) ([]string, error) {
	if c.Client == nil || c.Worker == nil || conn == nil || len(conn.Machines()) == 0 {
		return nil, errors.New("an export needs a Client, a Worker and a Connector that is ready")
	}
	machines, knownHosts, err := describeLogins(ctx, c, conn)
	if err != nil {
		return nil, err
	}
	key, err := SSHKey(ctx, c.Client, c.Worker.Namespace)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	kubeconfig, kubeconfigErr := currentKubeconfig(ctx, c.Client, c.Worker.Namespace, conn)
	// The inventory is written first. If we are killed, the next export sees from it
	// that the other files belong to the same machines.
	files := []exportedFile{{inventoryFile, machines}, {"known_hosts", knownHosts}, {sshKeyFile, key}, {kubeconfigName, kubeconfig}}
	if err := makePrivateDir(dir); err != nil {
		return nil, err
	}
	if err := checkReplaceable(dir, files, sharesMachine(filepath.Join(dir, inventoryFile), machines)); err != nil {
		return nil, err
	}
	var names []string
	for _, file := range files {
		if file.content == nil {
			continue
		}
		if err := localfile.Replace(filepath.Join(dir, file.name), file.content); err != nil {
			return names, err
		}
		names = append(names, file.name)
	}
	if kubeconfigErr != nil {
		return names, fmt.Errorf("all but the kubeconfig is saved in %s: %w", dir, kubeconfigErr)
	}
	return names, nil
}

// checkReplaceable fails if dir holds a file from the export of another cluster, or
// another SSH key. That may be the only copy, so we neither overwrite it nor mix it
// with our files.
func checkReplaceable(dir string, files []exportedFile, sameCluster bool) error {
	for _, file := range files {
		path := filepath.Join(dir, file.name)
		existing, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case bytes.Equal(existing, file.content):
		case !sameCluster:
			return fmt.Errorf("%s is not from an export of these machines: export to a new directory", path)
		case file.name == sshKeyFile && file.content != nil:
			return fmt.Errorf("%s is another key than the cluster's, and may be its only copy: export to a new directory", path)
		}
	}
	return nil
}

// sharesMachine reports whether the inventory at path has a machine of the given one.
// Two clusters may use the same names, or an image with a host key in it, so both must match.
func sharesMachine(path string, given []byte) bool {
	saved, _ := inventory.Read(path) // one that is missing or damaged has no machines
	current, _ := inventory.Parse(given)
	return slices.ContainsFunc(saved, func(a bootstrap.Machine) bool {
		return a.HostKey != nil && slices.ContainsFunc(current, func(b bootstrap.Machine) bool {
			return a.Name == b.Name && localfile.KeyLine(a.HostKey) == localfile.KeyLine(b.HostKey)
		})
	})
}

// inventoryEntry is a machine in version 1 of package inventory's format.
type inventoryEntry struct {
	Name         string               `json:"name"`
	Addresses    []corev1.NodeAddress `json:"addresses"`
	ProviderID   string               `json:"providerID,omitempty"`
	Region       string               `json:"region,omitempty"`
	Zone         string               `json:"zone,omitempty"`
	InstanceType string               `json:"instanceType,omitempty"`
	User         string               `json:"user,omitempty"`
	Port         int                  `json:"port,omitempty"`
	HostKey      string               `json:"hostKey"`
	Direct       bool                 `json:"direct,omitempty"`
}

func describeLogins(ctx context.Context, c bootstrap.Config, conn *bootstrap.Connector) (machines, knownHosts []byte, err error) {
	file := struct {
		Version  int              `json:"version"`
		Machines []inventoryEntry `json:"machines"`
	}{Version: 1}
	for _, m := range conn.Machines() {
		login, err := conn.Connect(ctx, m.Name)
		if err != nil {
			return nil, nil, err
		}
		hostKey := localfile.KeyLine(login.HostKey())
		knownHosts = fmt.Appendf(knownHosts, "%s %s\n", m.Name, hostKey)
		_, direct := m.Via.(*net.Dialer)
		file.Machines = append(file.Machines, inventoryEntry{
			Name: m.Name, Addresses: slices.DeleteFunc(m.Addresses, func(a corev1.NodeAddress) bool { return a.Address == "" }),
			ProviderID: identity.NodeProviderID(m), Region: m.Region, Zone: m.Zone, InstanceType: m.InstanceType,
			User: cmp.Or(m.User, c.SSH.User), Port: cmp.Or(m.Port, c.SSH.Port), HostKey: hostKey, Direct: direct,
		})
	}
	machines, err = yaml.Marshal(file)
	if err != nil {
		return nil, nil, err
	}
	// Check now that the file can be read back. By the time it is needed, the bootstrap
	// cluster is gone.
	if _, err := inventory.Parse(machines); err != nil {
		return nil, nil, fmt.Errorf("what the Machines report does not make an inventory: %w", err)
	}
	return machines, knownHosts, nil
}

// makePrivateDir makes sure that only the owner can enter dir. If dir is open to
// others and not empty, as a home directory may be, it fails rather than change the
// mode.
func makePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil || info.Mode().Perm()&0o077 == 0 || runtime.GOOS == "windows" {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return errors.Join(err, fmt.Errorf("others can enter %s, and it is not empty: export to a new directory", dir))
	}
	return os.Chmod(dir, 0o700)
}
