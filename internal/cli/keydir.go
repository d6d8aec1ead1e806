package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/localfile"
)

const knownHostsName = "known_hosts"

// keyDir is the directory with the files that a printed ssh_config refers to.
// It holds them in memory until all else has succeeded.
type keyDir struct {
	path string
	keys map[string][]byte // private keys, by path
}

// newKeyDir takes --key-dir, or else the directory of these machines in the user's cache.
func (t *tool) newKeyDir(path string, worker *extensionsv1alpha1.Worker) (dir keyDir, err error) {
	switch {
	case path != "":
	case worker != nil:
		path, err = workerKeyDir(worker)
	default:
		inventory, _ := filepath.Abs(t.login.inventory) // it was just read
		path, err = inCache(fmt.Sprintf("inventory-%.8x", sha256.Sum256([]byte(inventory))))
	}
	return keyDir{path: path, keys: map[string][]byte{}}, err
}

// workerKeyDir returns the Worker's directory in the user's cache. It is named after
// the UID, since two clusters may use the same names.
func workerKeyDir(worker *extensionsv1alpha1.Worker) (string, error) {
	return inCache("worker-" + filepath.Base(string(worker.UID)))
}

func inCache(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: set --key-dir", err)
	}
	return filepath.Join(cache, "gardenboot", name), nil
}

// addKey returns the path that the key will have.
func (d keyDir) addKey(name string, key []byte) string {
	path := filepath.Join(d.path, name)
	d.keys[path] = key
	return path
}

func (d keyDir) knownHostsFile() string { return filepath.Join(d.path, knownHostsName) }

// write stores the keys, and adds knownHosts to the host keys that are there. An
// ssh_config that was printed earlier, for another pool, still needs those.
func (d keyDir) write(knownHosts string) error {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return fmt.Errorf("%w: choose another directory with --key-dir", err)
	}
	earlier, err := localfile.ReadText(d.knownHostsFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var lines []string
	for line := range strings.Lines(string(earlier)) {
		if host, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+knownHosts, "\n"+host+" ") {
			lines = append(lines, strings.TrimSuffix(line, "\n")+"\n")
		}
	}
	if err := localfile.Replace(d.knownHostsFile(), []byte(strings.Join(lines, "")+knownHosts)); err != nil {
		return err
	}
	for path, key := range d.keys {
		if err := localfile.Replace(path, key); err != nil {
			return err
		}
	}
	return nil
}

// removingKeyDir returns a down that also removes the Worker's directory from the cache.
func (t *tool) removingKeyDir(down namespaceCommand) namespaceCommand {
	return func(ctx context.Context, c client.Client, namespace string, args []string) error {
		var before, after extensionsv1alpha1.WorkerList
		listErr := c.List(ctx, &before, client.InNamespace(namespace))
		err := down(ctx, c, namespace, args)
		if listErr != nil && err == nil {
			fmt.Fprintf(t.stderr, "Any keys that ssh-config has written stay in your cache directory, since the Worker is not known: %v\n", listErr)
		}
		// If down has failed, the keys may still be needed, so they stay. If the Worker is
		// gone they are removed all the same, because a rerun could not find their directory
		// without its UID.
		if err != nil && (len(before.Items) == 0 || c.List(ctx, &after, client.InNamespace(namespace)) != nil) {
			return err
		}
		for _, worker := range before.Items {
			remains := slices.ContainsFunc(after.Items, func(w extensionsv1alpha1.Worker) bool { return w.UID == worker.UID && w.DeletionTimestamp == nil })
			if dir, noCache := workerKeyDir(&worker); noCache == nil && !remains {
				err = errors.Join(err, os.RemoveAll(dir))
			}
		}
		return err
	}
}
