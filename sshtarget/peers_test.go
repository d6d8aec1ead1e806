package sshtarget_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// soon is "promptly" on a busy test machine, and far below every default timeout.
const soon = 5 * time.Second

func orFail[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func freshSigner() ssh.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return orFail(ssh.NewSignerFromKey(key))
}

func keyLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func certify(ca ssh.Signer, key ssh.PublicKey, certType uint32, validBefore uint64, principals ...string) *ssh.Certificate {
	GinkgoHelper()
	cert := &ssh.Certificate{Key: key, CertType: certType, ValidPrincipals: principals, ValidBefore: validBefore}
	Expect(cert.SignCert(rand.Reader, ca)).To(Succeed())
	return cert
}

func savedAs(name, content string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

func trusting(keys sshtarget.HostKeys) func(*sshtarget.Config) {
	return func(c *sshtarget.Config) { c.HostKeys = keys }
}

func offering(signers ...ssh.Signer) func(*sshtarget.Config) {
	return func(c *sshtarget.Config) { c.Signers = signers }
}

func saying(parts ...string) OmegaMatcher {
	var all []OmegaMatcher
	for _, part := range parts {
		all = append(all, ContainSubstring(part))
	}
	return MatchError(And(all...))
}

// tryLogin dials and hangs up.
func tryLogin(ctx context.Context, t sshtarget.Target, c sshtarget.Config) error {
	return hangUp(sshtarget.Dial(ctx, t, c))
}

func hangUp(conn *sshtarget.Conn, err error) error {
	if err != nil {
		return err
	}
	return conn.Close()
}

// startWait runs Wait in the background, and returns its result and latest status.
func startWait(ctx context.Context, t sshtarget.Target, c sshtarget.Config) (result <-chan error, status func() string) {
	var (
		mu     sync.Mutex
		latest string
	)
	ctx = flow.WithStatus(ctx, func(line string) {
		mu.Lock()
		defer mu.Unlock()
		latest = line
	})
	return inBackground(func() error { return hangUp(sshtarget.Wait(ctx, t, c)) }), func() string {
		mu.Lock()
		defer mu.Unlock()
		return latest
	}
}

// serveEach hands each connection to handle and then closes it, until the spec ends.
func serveEach(listener net.Listener, handle func(net.Conn)) string {
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(func() {
		cancel()
		_ = listener.Close()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func onLoopback() net.Listener { return orFail(net.Listen("tcp", "127.0.0.1:0")) }

func neverSpeak(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
func echoBack(conn net.Conn)   { _, _ = io.Copy(conn, conn) }

// serviceOn starts a service on the host's loopback.
func serviceOn(host *sandbox.Host, handle func(net.Conn)) string {
	return serveEach(orFail(host.Listen("127.0.0.1:0")), handle)
}

func tunnelTo(ctx context.Context, conn *sshtarget.Conn, addr string) net.Conn {
	GinkgoHelper()
	tunnel := orFail(conn.DialContext(ctx, "tcp", addr))
	DeferCleanup(tunnel.Close)
	return tunnel
}

func expectEcho(conn net.Conn) {
	GinkgoHelper()
	Expect(io.WriteString(conn, "ping")).To(Equal(4))
	Expect(io.ReadAll(io.LimitReader(conn, 4))).To(BeEquivalentTo("ping"))
}

func awaitByte(conn net.Conn) <-chan error {
	return inBackground(func() error {
		_, err := conn.Read(make([]byte, 1))
		return err
	})
}

// startBehindBastion starts a machine that only the bastion can reach.
func startBehindBastion(ctx context.Context, bastionSettings ...string) (bastion, machine *sandbox.Host) {
	GinkgoHelper()
	public, private := orFail(sandbox.NewNetwork()), orFail(sandbox.NewPrivateNetwork())
	DeferCleanup(public.Close)
	DeferCleanup(private.Close)
	return startHost(ctx, sandbox.HostOptions{Name: "bastion", Networks: []*sandbox.Network{public, private}, Settings: bastionSettings}),
		startHost(ctx, sandbox.HostOptions{Name: "cp-0", Networks: []*sandbox.Network{private}})
}

// timesLogged counts a phrase in the log of the host's sshd.
func timesLogged(host *sandbox.Host, phrase string) int {
	return strings.Count(orFail(host.Log()), phrase)
}

func openSSHCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, orFail(tools.Find(tools.SSH, program)), args...)
}

// keepRunning starts a program for the length of the spec.
func keepRunning(program string, args ...string) {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	cmd := openSSHCommand(ctx, program, args...)
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
}

type dialerFunc func(ctx context.Context, network, addr string) (net.Conn, error)

func (f dialerFunc) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	return f(ctx, network, addr)
}

// inMemory is a network without sockets, for specs on the fake clock. It hands
// each connection to the function for its host, and then closes it.
type inMemory map[string]func(net.Conn)

func (n inMemory) DialContext(_ context.Context, _, addr string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(addr)
	// Both ends of SSH speak first, so a single net.Pipe would block them.
	client, near := net.Pipe()
	server, far := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	go relay(near, far)
	go relay(far, near)
	go func() {
		defer server.Close()
		n[host](server)
	}()
	return client, nil
}

// scriptedLogin stands in for OpenSSH where that cannot be made to show a
// behaviour. Its serve accepts any key unless change says otherwise.
func scriptedLogin(change func(*ssh.ServerConfig)) (serve func(net.Conn), config sshtarget.Config) {
	hostKey := freshSigner()
	server := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil }}
	server.AddHostKey(hostKey)
	if change != nil {
		change(server)
	}
	return func(conn net.Conn) {
		if _, _, requests, err := ssh.NewServerConn(conn, server); err == nil {
			ssh.DiscardRequests(requests)
		}
	}, sshtarget.Config{User: "gardener", Signers: []ssh.Signer{freshSigner()}, HostKeys: sshtarget.Pinned(hostKey.PublicKey())}
}

// scriptedPAM plays an sshd with PAM, which the OpenSSH of these tests lacks.
// Asked once a key has been verified, denied makes it send the reason as a
// banner and hang up, without a failure message.
func scriptedPAM(denied func() bool) (serve func(net.Conn), config sshtarget.Config) {
	var server ssh.ServerConfig
	_, config = scriptedLogin(func(s *ssh.ServerConfig) { server = *s })
	return func(conn net.Conn) {
		var early ssh.ServerPreAuthConn
		own := server
		own.PreAuthConnCallback = func(c ssh.ServerPreAuthConn) { early = c }
		own.VerifiedPublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey, *ssh.Permissions, string) (*ssh.Permissions, error) {
			if denied() {
				return nil, errors.Join(early.SendAuthBanner("System is booting up.\n"), conn.Close(), errors.New("denied"))
			}
			return nil, nil
		}
		if _, _, requests, err := ssh.NewServerConn(conn, &own); err == nil {
			ssh.DiscardRequests(requests)
		}
	}, config
}

func targetAt(addrs ...string) sshtarget.Target { return sshtarget.Target{Name: "cp-0", Addrs: addrs} }
