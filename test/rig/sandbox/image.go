package sandbox

import (
	"crypto"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/crypto/ssh"
)

// image holds the files of every host in common/, in userns/ the stand-ins for
// programs that need a second user, and in dropbear/ what starts that server.
//
//go:embed image
var image embed.FS

// loginID is the login's user and group ID.
const loginID = 2000

// installImage runs inside the host.
func (h *Host) installImage(o HostOptions) error {
	errs := []error{installUserland(o), installLayer("image/common")}
	if h.mode == UserNS {
		errs = append(errs, installLayer("image/userns"))
	}
	if o.Dropbear {
		errs = append(errs, installLayer("image/dropbear"))
	}
	for _, program := range []string{
		"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server",
		"/usr/libexec/sftp-server", "/usr/lib/sftp-server",
	} {
		_ = os.Remove(program) // the system's, if it has one
	}
	if !o.NoSFTP {
		h.links[o.SFTPServer] = toolsMount + "/ssh/libexec/sftp-server"
	}
	for link, target := range h.links {
		_ = os.Remove(link)
		errs = append(errs, os.MkdirAll(path.Dir(link), 0o755), os.Symlink(target, link))
	}
	if o.NoSudo {
		errs = append(errs, os.RemoveAll("/usr/bin/sudo"))
	}
	hosts := fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", h.Addresses[0].IPv4, h.Name)
	return errors.Join(append(errs,
		writeFile("/etc/hostname", []byte(h.Name+"\n"), 0o644),
		writeFile("/etc/hosts", []byte(hosts), 0o644),
		h.addUsers(o),
		h.configureSSH(o,
			"SshdSessionPath "+toolsMount+"/ssh/libexec/sshd-session",
			"SshdAuthPath "+toolsMount+"/ssh/libexec/sshd-auth",
			"ModuliFile "+toolsMount+"/ssh/etc/moduli",
			"AuthorizedKeysFile .ssh/authorized_keys",
			"SetEnv PATH="+hostPath,
		),
	)...)
}

func installLayer(layer string) error {
	return fs.WalkDir(image, layer, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := image.ReadFile(name)
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(string(data), "#!") {
			mode = 0o755
		}
		return writeFile(strings.TrimPrefix(name, layer), data, mode)
	})
}

func (h *Host) authorizedKeys(o HostOptions) []byte {
	keys := ssh.MarshalAuthorizedKey(h.Signer.PublicKey())
	for _, key := range o.AuthorizedKeys {
		keys = append(keys, ssh.MarshalAuthorizedKey(key)...)
	}
	return keys
}

func (h *Host) addUsers(o HostOptions) error {
	shell := "/usr/bin/" + o.Shell
	if _, err := os.Stat("/bin/" + o.Shell); err == nil {
		shell = "/bin/" + o.Shell
	} else if _, err := os.Stat(shell); err != nil {
		return fmt.Errorf("login shell: %w", err)
	}
	passwd := "root:x:0:0::/root:" + shell + "\nsshd:x:100:65534::/var/empty:/bin/false\nnobody:x:65534:65534::/:/bin/false\n"
	group := "root:x:0:\nmail:x:8:\nwheel:x:10:\nsudo:x:27:\nusers:x:100:\nnogroup:x:65534:\n"
	if h.mode == Root {
		group += "tty:x:5:\n" // elsewhere sshd could not give a terminal to it
	}
	var errs []error
	if !o.NoUser {
		home := "/home/" + o.User
		passwd += fmt.Sprintf("%s:x:%d:%[2]d::%s:%s\n", o.User, loginID, home, shell)
		group += fmt.Sprintf("%s:x:%d:\n", o.User, loginID)
		errs = append(errs, h.authorize(o, home, loginID), writeFile("/etc/sudoers.d/login", []byte(o.Sudoers+"\n"), 0o440))
	}
	if o.RootLogin {
		errs = append(errs, h.authorize(o, "/root", 0))
	}
	return errors.Join(append(errs,
		writeFile("/etc/passwd", []byte(passwd), 0o644),
		writeFile("/etc/group", []byte(group), 0o644),
		writeFile("/etc/shadow", nil, 0o600),
	)...)
}

func (h *Host) authorize(o HostOptions, home string, id int) error {
	dir, file := home+"/.ssh", home+"/.ssh/authorized_keys"
	if err := errors.Join(os.MkdirAll(dir, 0o700), writeFile(file, h.authorizedKeys(o), 0o600)); err != nil || h.mode != Root {
		return err
	}
	return errors.Join(os.Chown(home, id, id), os.Chown(dir, id, id), os.Chown(file, id, id))
}

func (h *Host) configureSSH(o HostOptions, settings ...string) error {
	dir := h.dir + "/etc/ssh"
	// sshd keeps the first value of a setting, so the included files win.
	config := append([]string{
		"Include " + dir + "/sshd_config.d/*.conf",
		"PasswordAuthentication no",
		"KbdInteractiveAuthentication no",
		"PidFile " + h.dir + "/run/sshd.pid",
	}, settings...)
	if !o.NoSFTP {
		config = append(config, "Subsystem sftp "+o.SFTPServer)
	}
	if h.mode != Root {
		config = append(config, "StrictModes no")
	}
	errs := []error{
		writeFile(dir+"/sshd_config", []byte(strings.Join(config, "\n")+"\n"), 0o644),
		writeFile(dir+"/sshd_config.d/50-settings.conf", []byte(strings.Join(o.Settings, "\n")+"\n"), 0o644),
	}
	for i, key := range o.HostKeys {
		private, err := marshalKey(key)
		kind, _, _ := strings.Cut(strings.TrimPrefix(h.HostKeys[i].Type(), "ssh-"), "-")
		file := dir + "/ssh_host_" + kind + "_key"
		errs = append(errs, err, writeFile(file, private, 0o600), writeFile(file+".pub", ssh.MarshalAuthorizedKey(h.HostKeys[i]), 0o644))
	}
	return errors.Join(errs...)
}

func marshalKey(key crypto.Signer) ([]byte, error) {
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}
