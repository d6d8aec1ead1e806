package handover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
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
//	inventory.yaml  conn's machines with their pools, addresses, logins and host keys, for [inventory.Read]
//	known_hosts     the same host keys for OpenSSH, under each machine's name
//	ssh-key         [SSHKey], if the cluster holds one
//	kubeconfig      the one that init's machine has today, or else [Kubeconfig], if there is one
//	shoot-uid       the Shoot's UID, which names its backup bucket, if init's machine has it
//	shootstate.yaml [Steps.ShootState], with the cluster's CAs, once the Worker is migrated
//
// The inventory marks the machine that init ran on, or else conn's first, as
// [bootstrap.Machine.First]. conn comes from c, and the host keys are those that its logins have verified.
// A provider ID is saved in the form that the Node has, or not at all if that is
// not known. If one of the last three cannot be got, the other files are written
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
	// The Cluster's UID may not be init's: one that an earlier release started has made its own.
	_, uid, uidErr := readWhereInitRan(ctx, c.Client, c.Worker.Namespace, conn, shootUIDPath)
	state, stateErr := migratedState(ctx, c)
	// The inventory is written first. If we are killed, the next export sees from it
	// that the other files belong to the same machines.
	files := []exportedFile{
		{inventoryFile, machines}, {"known_hosts", knownHosts}, {sshKeyFile, key},
		{kubeconfigName, kubeconfig}, {"shoot-uid", uid}, {shootStateFile, state},
	}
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
	if err := errors.Join(kubeconfigErr, uidErr, stateErr); err != nil {
		return names, fmt.Errorf("only %s are saved in %s: %w", strings.Join(names, ", "), dir, err)
	}
	return names, nil
}

// readWhereInitRan reads a file as root. It returns nothing if init has not started, if
// its machine is not among conn's, or if that has no such file.
func readWhereInitRan(ctx context.Context, c client.Reader, namespace string, conn *bootstrap.Connector, path string) (machine string, content []byte, err error) {
	record, err := ReadRecord(ctx, c, namespace)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", nil, err
	}
	ranInit := func(m bootstrap.Machine) bool { return m.Name == record.Machine && m.UID == record.UID }
	if record.Init == InitPending || !slices.ContainsFunc(conn.Machines(), ranInit) {
		return "", nil, nil
	}
	login, err := conn.Connect(ctx, record.Machine)
	if err != nil {
		return "", nil, err
	}
	root := login.Sudo()
	defer root.Close()
	if content, err = root.ReadFile(ctx, path); errors.Is(err, fs.ErrNotExist) {
		return "", nil, nil
	}
	return record.Machine, content, err
}

// migratedState returns the ShootState as YAML, or nil if nothing was handed over.
func migratedState(ctx context.Context, c bootstrap.Config) ([]byte, error) {
	s := &Steps{client: c.Client, namespace: c.Worker.Namespace, config: &Config{Bootstrap: c, Timeout: time.Minute}}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	worker := await.Blank(c.Worker)
	if err := s.get(ctx, worker); err != nil || !extension.Migrating(worker) {
		return nil, err
	}
	return s.shootStateYAML(ctx)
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
	Pool         string               `json:"pool,omitempty"`
	First        bool                 `json:"first,omitempty"`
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
	first, err := Deployed{Worker: c.Worker, client: c.Client}.FirstMachine(ctx, conn.Machines())
	if errors.Is(err, bootstrap.ErrUnknownMachine) { // init's machine is gone, or in another pool
		first = conn.Machines()[0]
	} else if err != nil {
		return nil, nil, err
	}
	for _, m := range conn.Machines() {
		login, err := conn.Connect(ctx, m.Name)
		if err != nil {
			return nil, nil, err
		}
		hostKey := localfile.KeyLine(login.HostKey())
		knownHosts = fmt.Appendf(knownHosts, "%s %s\n", m.Name, hostKey)
		file.Machines = append(file.Machines, inventoryEntry{
			Name: m.Name, Pool: m.Pool, First: m.Name == first.Name,
			Addresses:  slices.DeleteFunc(m.Addresses, func(a corev1.NodeAddress) bool { return a.Address == "" }),
			ProviderID: identity.NodeProviderID(m), Region: m.Region, Zone: m.Zone, InstanceType: m.InstanceType,
			User: cmp.Or(m.User, c.SSH.User), Port: cmp.Or(m.Port, c.SSH.Port), HostKey: hostKey, Direct: m.Direct(),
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
