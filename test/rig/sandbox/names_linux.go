package sandbox

import (
	"errors"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gardenboot/gardenboot/test/rig/nameserver"
)

// serveNames gives the sandbox a name server of its own, which knows no host.
// It runs in the sandbox's init, and ends with that.
func serveNames() error {
	socket, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		return err
	}
	go nameserver.Serve(socket, nameserver.NoHosts)

	// Without the file, resolvers ask 127.0.0.1 anyway. It is missing where it
	// is a link into /run, which the sandbox has covered.
	const ours, system = "/run/resolv.conf", "/etc/resolv.conf"
	if _, err := os.Stat(system); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.WriteFile(ours, []byte("nameserver 127.0.0.1\n"), 0o644); err != nil {
		return err
	}
	return mount(ours, system, "", unix.MS_BIND, "")
}
