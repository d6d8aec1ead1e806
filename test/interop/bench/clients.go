package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	gardenerssh "github.com/gardener/gardener/pkg/utils/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// sshClient is a way to reach the site's machines, by their number.
type sshClient interface {
	enter(ctx context.Context) error // logs in to the bastion
	connect(ctx context.Context, machine int) error
	command(ctx context.Context, machine int) error
	leave(ctx context.Context) error
}

func connectFirst(c sshClient) step {
	return inOrder(c.enter, func(ctx context.Context) error { return c.connect(ctx, 0) })
}

// visit logs in to the bastion, and runs a command on n machines.
func visit(c sshClient, n, atOnce int) step {
	return inOrder(c.enter, func(ctx context.Context) error {
		var all errgroup.Group
		all.SetLimit(atOnce)
		for i := range n {
			all.Go(func() error {
				if err := c.connect(ctx, i); err != nil {
					return err
				}
				return c.command(ctx, i)
			})
		}
		return all.Wait()
	})
}

// ourClient has the defaults, pinned host keys, and sudo.
type ourClient struct {
	*site
	flush bool // off in a race, since no peer waits for the disk
	jump  *sshtarget.Conn
	conns []*sshtarget.Conn
}

func (c *ourClient) dial(ctx context.Context, host *sandbox.Host, addr string, via sshtarget.Dialer) (*sshtarget.Conn, error) {
	return sshtarget.Dial(ctx, sshtarget.Target{Name: host.Name, Addrs: []string{addr}},
		sshtarget.Config{User: host.User, Signers: []ssh.Signer{c.bastion.Signer}, HostKeys: sshtarget.Pinned(host.HostKeys...), Via: via})
}

func (c *ourClient) enter(ctx context.Context) (err error) {
	c.conns = make([]*sshtarget.Conn, len(c.machines))
	c.jump, err = c.dial(ctx, c.bastion, c.entrance, nil)
	return err
}

func (c *ourClient) connect(ctx context.Context, i int) (err error) {
	c.conns[i], err = c.dial(ctx, c.machines[i], c.machines[i].Addr(), c.jump)
	return err
}

func (c *ourClient) command(ctx context.Context, i int) error {
	return c.conns[i].Sudo().Command("true").Run(ctx)
}

func (c *ourClient) leave(context.Context) error {
	for _, conn := range c.conns {
		if conn != nil {
			_ = conn.Close() // always nil
		}
	}
	return c.jump.Close()
}

func (c *ourClient) copy(p *payload, dir string) step {
	return func(ctx context.Context) error {
		root := c.conns[0].Sudo()
		if len(p.names) > 1 {
			_, err := root.Sync(ctx, os.DirFS(p.dir), dir, sshtarget.SyncOptions{NoFlush: !c.flush})
			return err
		}
		return withFile(p, p.names[0], func(file *os.File) error {
			return root.Upload(ctx, path.Join(dir, p.names[0]), file, sshtarget.UploadOptions{NoFlush: !c.flush})
		})
	}
}

func withFile(p *payload, name string, use func(*os.File) error) error {
	file, err := os.Open(filepath.Join(p.dir, name))
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// gardenerClient drives Gardener's package as gardenadm does.
type gardenerClient struct {
	*site
	jump  *gardenerssh.Connection
	conns []*gardenerssh.Connection
}

func (c *gardenerClient) dial(ctx context.Context, addr string, more ...gardenerssh.Option) (*gardenerssh.Connection, error) {
	return gardenerssh.Dial(ctx, addr, append(more, gardenerssh.WithUser("gardener"), gardenerssh.WithPrivateKeyBytes(c.bastion.PrivateKey))...)
}

func (c *gardenerClient) enter(ctx context.Context) (err error) {
	c.conns = make([]*gardenerssh.Connection, len(c.machines))
	c.jump, err = c.dial(ctx, c.entrance)
	return err
}

func (c *gardenerClient) connect(ctx context.Context, i int) error {
	conn, err := c.dial(ctx, c.machines[i].Addr(), gardenerssh.WithProxyConnection(c.jump))
	if err == nil {
		c.conns[i] = conn.RunAsUser("root")
	}
	return err
}

func (c *gardenerClient) command(ctx context.Context, i int) error {
	_, _, err := c.conns[i].Run(ctx, "true")
	return err
}

func (c *gardenerClient) leave(context.Context) error {
	return c.jump.Close() // and with it the tunnels
}

func (c *gardenerClient) copy(p *payload, dir string) step {
	return func(ctx context.Context) error {
		var dirs []string
		for _, name := range p.names {
			dirs = append(dirs, path.Join(dir, path.Dir(name)))
		}
		if len(dirs) > 1 {
			if _, _, err := c.conns[0].Run(ctx, "mkdir -p "+strings.Join(slices.Compact(dirs), " ")); err != nil {
				return err
			}
		}
		for _, name := range p.names {
			if err := withFile(p, name, func(file *os.File) error { return c.conns[0].CopyFile(ctx, path.Join(dir, name), "0600", file) }); err != nil {
				return err
			}
		}
		return nil
	}
}

// stockClient is OpenSSH with shared connections and a fast cipher. It does
// without sudo, which scp cannot use.
type stockClient struct {
	*site
	env []string
}

func newStockClient(s *site) (*stockClient, error) {
	sshPath, sshErr := tools.Find(tools.SSH, "ssh")
	rsyncPath, rsyncErr := tools.Find(tools.Shells, "rsync")
	ip, port, _ := net.SplitHostPort(s.entrance)
	config := fmt.Sprintf("Host bastion\nHostName %s\nPort %s\n", ip, port)
	var known string
	for _, host := range append([]*sandbox.Host{s.bastion}, s.machines...) {
		known += host.Name + " " + string(ssh.MarshalAuthorizedKey(host.HostKeys[0]))
		config += fmt.Sprintf("Host %s\nHostKeyAlias %[1]s\nHostName %s\n", host.Name, host.Addresses[0].IPv4)
	}
	config += fmt.Sprintf("Host machine-*\nProxyJump bastion\nHost *\nUser gardener\nIdentityFile %[1]s/key\nIdentitiesOnly yes\n"+
		"UserKnownHostsFile %[1]s/known_hosts\nStrictHostKeyChecking yes\nUpdateHostKeys no\nBatchMode yes\nPreferredAuthentications publickey\n"+
		"Ciphers aes128-gcm@openssh.com\nControlPath %[1]s/%%n.socket\n", s.dir)
	env := append(os.Environ(), "CONFIG="+s.dir+"/config", "PATH="+filepath.Dir(sshPath)+":"+filepath.Dir(rsyncPath)+":"+os.Getenv("PATH"))
	return &stockClient{site: s, env: env}, errors.Join(sshErr, rsyncErr,
		os.WriteFile(s.dir+"/config", []byte(config), 0o600),
		os.WriteFile(s.dir+"/known_hosts", []byte(known), 0o600),
		os.WriteFile(s.dir+"/key", s.bastion.PrivateKey, 0o600))
}

func (c *stockClient) shell(script string, args ...string) step {
	return func(ctx context.Context) error {
		// A file, since a master that stays behind would keep a pipe open.
		log, err := os.OpenFile(c.dir+"/log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		defer log.Close()
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script, "sh"}, args...)...)
		cmd.Env, cmd.Stderr = c.env, log
		if err := cmd.Run(); err != nil {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s: %w: %s", script, err, said[max(0, len(said)-500):])
		}
		return nil
	}
}

func (c *stockClient) enter(ctx context.Context) error {
	return c.shell(`exec ssh -F "$CONFIG" -MNf bastion`)(ctx)
}

// connect makes a master for the first machine only: for one command on many
// machines, a plain ssh each is quicker.
func (c *stockClient) connect(ctx context.Context, i int) error {
	if i > 0 {
		return nil
	}
	return c.shell(`exec ssh -F "$CONFIG" -MNf machine-0`)(ctx)
}

func (c *stockClient) command(ctx context.Context, i int) error {
	return c.shell(`exec ssh -F "$CONFIG" "$1" true`, c.machines[i].Name)(ctx)
}

func (c *stockClient) leave(ctx context.Context) error {
	return c.shell(`for h in machine-0 bastion; do
		ssh -F "$CONFIG" -qO exit $h || exit
		while [ -e "$1/$h.socket" ]; do sleep 0.01; done
	done`, c.dir)(ctx)
}

// copier returns a copy function for a script with the source $1 and the target $2.
func (c *stockClient) copier(script string) func(*payload, string) step {
	return func(p *payload, dir string) step { return c.shell(script, p.dir, dir) }
}
