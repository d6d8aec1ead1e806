package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// startOnLoopback prepares an sshd of the calling user, with its files in a temporary directory.
func (h *Host) startOnLoopback(o HostOptions) error {
	if len(o.Networks) > 0 || o.NoUser || o.RootLogin || o.Shell != "bash" || len(o.Programs) > 0 || o.Userland != GNU || o.Sh != "" {
		return errNoNamespaces
	}
	if os.Geteuid() == 0 {
		return errors.New("without namespaces, a login would be root on this machine; run as an ordinary user, or allow namespaces")
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	sshd, err := tools.Find(tools.SSH, "sshd")
	if err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	addr := netip.MustParseAddrPort(free.Addr().String())
	h.User, h.port, h.Addresses = me.Username, addr.Port(), []Address{{IPv4: addr.Addr()}}
	if err := free.Close(); err != nil {
		return err
	}
	if h.dir, err = os.MkdirTemp("", "gardenboot-host-"); err != nil {
		return err
	}
	h.onClose(func() error { return os.RemoveAll(h.dir) })

	prefix := filepath.Dir(filepath.Dir(sshd))
	o.SFTPServer = prefix + "/libexec/sftp-server"
	errs := []error{
		os.MkdirAll(h.dir+"/run", 0o755), os.MkdirAll(h.dir+"/var/log", 0o755), os.MkdirAll(h.dir+"/home", 0o755),
		os.MkdirAll(h.dir+toolsMount, 0o755), os.Symlink(prefix, h.dir+toolsMount+"/ssh"),
		writeFile(h.dir+"/etc/ssh/authorized_keys", h.authorizedKeys(o), 0o600),
		// The real sudo would act on this machine.
		writeFile(h.dir+"/usr/bin/sudo", []byte("#!/bin/sh\necho 'sudo: not available on a loopback host' >&2\nexit 1\n"), 0o755),
		h.configureSSH(o,
			"ListenAddress "+addr.String(),
			"AuthorizedKeysFile "+h.dir+"/etc/ssh/authorized_keys",
			"SetEnv "+strings.Join(h.loopbackEnv(), " "),
		),
	}
	for _, script := range []string{"/usr/bin/systemctl", "/usr/sbin/sshd"} {
		data, err := image.ReadFile("image/common" + script)
		errs = append(errs, err, writeFile(h.dir+script, data, 0o755))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	h.onClose(func() error { return h.StopSSH(context.Background()) })
	return nil
}

func (h *Host) loopbackEnv() []string {
	return []string{"PATH=" + h.dir + "/usr/bin:" + h.dir + "/usr/sbin:" + hostPath, "HOME=" + h.dir + "/home", "SANDBOX_ROOT=" + h.dir}
}
