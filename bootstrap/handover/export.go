package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/internal/atomicfile"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/keyfile"
)

// Export writes to dir what would be lost with the bootstrap cluster, and returns
// the names of the files:
//
//	inventory.yaml  conn's machines with their addresses, logins and host keys, for [inventory.Read]
//	known_hosts     the same host keys for OpenSSH, under each machine's name
//	ssh-key         [SSHKey], if the cluster holds one
//	kubeconfig      [Kubeconfig], if init has succeeded
//
// conn comes from c, and the host keys are those that its logins have verified.
// The files get the mode 0600, and replace those of an earlier export. dir is
// made with 0700; one that exists and is open to others is taken only if it is
// empty, and then gets that mode too.
func Export(ctx context.Context, c bootstrap.Config, conn *bootstrap.Connector, dir string) ([]string, error) {
	if c.Client == nil || c.Worker == nil || conn == nil || len(conn.Machines()) == 0 {
		return nil, errors.New("an export needs a Client, a Worker and a Connector that is ready")
	}
	machines, knownHosts, err := describeLogins(ctx, c, conn)
	if err != nil {
		return nil, err
	}
	key, keyErr := SSHKey(ctx, c.Client, c.Worker.Namespace)
	kubeconfig, kubeconfigErr := Kubeconfig(ctx, c.Client, c.Worker.Namespace)
	for _, err := range []error{keyErr, kubeconfigErr} {
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	if err := makePrivateDir(dir); err != nil {
		return nil, err
	}
	var names []string
	for _, file := range []struct {
		name    string
		content []byte
	}{{"inventory.yaml", machines}, {"known_hosts", knownHosts}, {"ssh-key", key}, {"kubeconfig", kubeconfig}} {
		if file.content == nil {
			continue
		}
		if err := atomicfile.Write(filepath.Join(dir, file.name), file.content); err != nil {
			return names, err
		}
		names = append(names, file.name)
	}
	return names, nil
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
		hostKey := keyfile.Line(login.HostKey())
		knownHosts = fmt.Appendf(knownHosts, "%s %s\n", m.Name, hostKey)
		_, direct := m.Via.(*net.Dialer)
		file.Machines = append(file.Machines, inventoryEntry{
			Name: m.Name, Addresses: slices.DeleteFunc(m.Addresses, func(a corev1.NodeAddress) bool { return a.Address == "" }),
			ProviderID: m.ProviderID, Region: m.Region, Zone: m.Zone, InstanceType: m.InstanceType,
			User: cmp.Or(m.User, c.SSH.User), Port: cmp.Or(m.Port, c.SSH.Port), HostKey: hostKey, Direct: direct,
		})
	}
	machines, err = yaml.Marshal(file)
	if err != nil {
		return nil, nil, err
	}
	// Now the bootstrap cluster is still there to ask; when the file is needed, it is not.
	if _, err := inventory.Parse(machines); err != nil {
		return nil, nil, fmt.Errorf("what the Machines report does not make an inventory: %w", err)
	}
	return machines, knownHosts, nil
}

// makePrivateDir does not change the mode of a directory that is in use, such as a home.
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

// kubeconfigName is the name of the Secret and of its key, as with gardenadm.
const kubeconfigName = "kubeconfig"

// FetchKubeconfig reads the kubeconfig from the chosen machine and stores it,
// unchanged, in the Secret "kubeconfig" beside the Worker and then in
// [Config.KubeconfigFile]. One that [bootstrap.Connector.RESTConfig] refuses is
// stored nowhere.
func (s *Steps) FetchKubeconfig(ctx context.Context, conn *bootstrap.Connector) ([]byte, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	root, record, err := s.connect(ctx, conn)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	kubeconfig, err := root.ReadFile(ctx, s.config.Init.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("fetch the kubeconfig (init: %s): %w", record.Init, err)
	}
	if _, err := conn.RESTConfig(ctx, record.Machine, kubeconfig); err != nil {
		return nil, err
	}
	if err := s.apply(ctx, &corev1.Secret{ObjectMeta: s.meta(kubeconfigName), Data: map[string][]byte{kubeconfigName: kubeconfig}}); err != nil {
		return nil, err
	}
	if file := s.config.KubeconfigFile; file != "" {
		if err := atomicfile.Write(file, kubeconfig); err != nil {
			return nil, fmt.Errorf("%w; the kubeconfig is in the Secret %s/%s", err, s.namespace, kubeconfigName)
		}
	}
	return kubeconfig, nil
}

// Kubeconfig returns what [Steps.FetchKubeconfig], or gardenadm, has stored in
// namespace, or [ErrNotFound]. It needs no machine. The server that it names may
// be reachable only through [bootstrap.Connector.RESTConfig].
func Kubeconfig(ctx context.Context, c client.Reader, namespace string) ([]byte, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: kubeconfigName}}
	if err := await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c, secret) }); err != nil && !await.Absent(err) {
		return nil, err
	}
	if len(secret.Data[kubeconfigName]) == 0 {
		return nil, fmt.Errorf("the kubeconfig in the Secret %s/%s: %w; it is stored when init has succeeded", namespace, kubeconfigName, ErrNotFound)
	}
	return secret.Data[kubeconfigName], nil
}
