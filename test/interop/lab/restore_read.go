package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/gardener/gardener/pkg/gardenadm"
	gardenadmadmission "github.com/gardener/gardener/pkg/gardenadm/admission"
	"github.com/gardener/gardener/pkg/gardenadm/features"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"github.com/gardener/gardener/pkg/utils/secrets"
	secretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// readAsInit reads a machine's manifests, and gives the Shoot the status that init would.
func readAsInit(ctx context.Context, machine *sandbox.Host, dir string) (resources gardenadm.Resources, err error) {
	files, err := readDir(ctx, machine, dir)
	if err != nil {
		return resources, err
	}
	features.RegisterFeatureGates()
	if resources, err = gardenadm.ReadManifests(logr.Discard(), files); err != nil {
		return resources, err
	}
	if resources.ShootState == nil {
		return resources, errors.New("there is no ShootState")
	}
	if err := gardenadmadmission.RunAdmissionChain(ctx, logr.Discard(), &resources); err != nil {
		return resources, err
	}
	status := &resources.Shoot.Status
	status.TechnicalID = gardenerutils.ComputeTechnicalID(resources.Project.Name, resources.Shoot)
	status.LastOperation = &gardencorev1beta1.LastOperation{Type: gardencorev1beta1.LastOperationTypeRestore}
	if status.UID == "" {
		status.UID, err = storedUID(machine)
	}
	return resources, err
}

func readDir(ctx context.Context, machine *sandbox.Host, dir string) (fs.FS, error) {
	names, err := machine.Run(ctx, `find "$1" -type f -printf '%P\n'`, dir)
	files := fstest.MapFS{}
	for name := range strings.Lines(names) {
		name = strings.TrimSuffix(name, "\n")
		data, readErr := machine.ReadFile(dir + "/" + name)
		files[name], err = &fstest.MapFile{Data: data}, errors.Join(err, readErr)
	}
	return files, err
}

// storedUID returns the UID that init keeps on the machine, and makes one if there is none.
func storedUID(machine *sandbox.Host) (types.UID, error) {
	const file = "/var/lib/gardenadm/shoot-uid"
	stored, err := machine.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		stored = []byte(uuid.NewUUID())
		err = machine.WriteFile(file, stored, 0o600)
	}
	return types.UID(stored), err
}

// secretAmong returns the Secret of that name, with its stringData moved to data.
func secretAmong(all []*corev1.Secret, name string) (*corev1.Secret, error) {
	for _, secret := range all {
		if secret.Name == name {
			stored := secret.DeepCopy()
			if stored.Data == nil {
				stored.Data = map[string][]byte{}
			}
			for key, value := range secret.StringData {
				stored.Data[key] = []byte(value)
			}
			stored.StringData = nil
			return stored, nil
		}
	}
	return nil, fmt.Errorf("the manifests have no Secret %s", name)
}

func sshPublicKeyIn(state *gardencorev1beta1.ShootState) ([]byte, error) {
	for _, entry := range state.Spec.Gardener {
		if entry.Labels[secretsmanager.LabelKeyName] == constants.SecretNameSSHKeyPair {
			var pair shootstate.SecretState
			err := json.Unmarshal(entry.Data.Raw, &pair)
			return pair.Data[secrets.DataKeySSHAuthorizedKeys], err
		}
	}
	return nil, errors.New("the ShootState has no SSH key pair")
}
