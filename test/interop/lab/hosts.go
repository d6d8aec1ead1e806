package lab

import (
	"context"
	"errors"
	"os"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// gardenadmInImage is what the stand-in for ctr gives as the content of gardenadm's image.
const gardenadmInImage = "/var/lib/containerd/image/gardenadm"

// bareHost describes a host without a login or a running sshd.
func bareHost(name string) sandbox.HostOptions {
	const maxHostname = 63
	return sandbox.HostOptions{Name: name[:min(maxHostname, len(name))], NoUser: true, Stopped: true}
}

// machineImage returns the files that a machine or a bastion starts with, by path.
func (l *Lab) machineImage() (map[string][]byte, error) {
	systemctl, err := os.ReadFile(l.standIn("systemctl"))
	return map[string][]byte{
		gardenadmInImage:           []byte(landscape.GardenadmScript),
		"/usr/local/bin/systemctl": systemctl,
		// Gardener's scripts expect these of a Debian.
		"/etc/systemd/system/.keep": nil,
		"/etc/debian_version":       nil,
		"/etc/ca-certificates.conf": nil,
		"/etc/ssl/certs/.keep":      nil,
	}, err
}

// startHost starts a host that has these files.
func startHost(ctx context.Context, options sandbox.HostOptions, files map[string][]byte) (*sandbox.Host, error) {
	host, err := sandbox.StartHost(ctx, options)
	if err != nil {
		return nil, err
	}
	for name, data := range files {
		if err := host.WriteFile(name, data, 0o755); err != nil {
			return nil, errors.Join(err, host.Close())
		}
	}
	return host, nil
}
