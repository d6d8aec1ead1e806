package landscape

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"text/template"

	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// Every machine has a stand-in for gardenadm. Its "init -d DIR" starts a real
// etcd and kube-apiserver, on port 6443, and writes /etc/kubernetes/admin.conf.
// The certificate also holds for localhost and 127.0.0.1.
const (
	// Gardenadm is the stand-in's path.
	Gardenadm = "/opt/bin/gardenadm"
	// HoldInit is a file that makes init wait, after its first line, until it is removed.
	HoldInit = "/var/lib/gardenadm/hold-init"
	// FailInit is a file that makes init fail.
	FailInit = "/var/lib/gardenadm/fail-init"

	initRuns = "/var/lib/gardenadm/init-runs"
)

var (
	// GardenadmScript is the stand-in. It needs [ControlPlanePrograms].
	//go:embed gardenadm.sh
	GardenadmScript string
	//go:embed handover/*.yaml
	handoverManifests embed.FS
)

// ControlPlanePrograms returns the paths of etcd, kube-apiserver, kubectl,
// kubeadm and kube-controller-manager, in that order.
func ControlPlanePrograms() (paths []string, err error) {
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl", "kubeadm", "kube-controller-manager"} {
		path, err := tools.Find(tools.Kubernetes, name)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// InitRuns counts how often the stand-in's init was started on a VM.
func InitRuns(vm *cloud.VM) (int, error) { return InitRunsOn(vm.Host) }

// InitRunsOn is [InitRuns] for any host.
func InitRunsOn(host *sandbox.Host) (int, error) {
	runs, err := host.ReadFile(initRuns)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return bytes.Count(runs, []byte("\n")), err
}

// Domain returns the name of the API server in the shoot's DNSRecord.
func (s *Shoot) Domain() string { return "api." + s.Name + ".dev.test" }

// WriteManifests makes dir, and writes all that handover.Load needs for this
// shoot, with that many machines, one of them for the control plane. They refer to no key and no user
// data, and need nothing that [ShootOptions.Bare] leaves out.
func (s *Shoot) WriteManifests(dir string, machines int32) error {
	files, err := template.ParseFS(handoverManifests, "handover/*.yaml")
	if err != nil {
		return err
	}
	errs := []error{os.MkdirAll(dir, 0o700)}
	for _, file := range files.Templates() {
		var text bytes.Buffer
		errs = append(errs, file.Execute(&text, struct {
			*Shoot
			Workers int32
		}{s, machines - 1}), os.WriteFile(filepath.Join(dir, file.Name()), text.Bytes(), 0o600))
	}
	return errors.Join(errs...)
}
