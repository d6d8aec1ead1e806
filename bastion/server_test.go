package bastion_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/sshserver"
)

// server stands in for a bastion's sshd. A tunnel through it answers with the
// host that was asked for, except that "down" refuses and "silent" never answers.
type server struct {
	ssh      *sshserver.Server
	imageKey ssh.Signer

	mu         sync.Mutex
	authorized ssh.PublicKey
	seen       seen
}

// seen counts what a server was asked.
type seen struct{ connections, attempts, logins int }

// port is where the server is reached. It is not the default, so that specs see
// whether it is recorded and used.
const port = 2222

func newServer() *server {
	s := &server{imageKey: sshserver.NewKey()}
	s.ssh = sshserver.New(sshserver.Options{HostKey: s.imageKey, Authorize: s.authorize, Forward: s.forward})
	DeferCleanup(func() { s.switchOff(); s.ssh.Wait() })
	return s
}

// DialContext reaches the server, in memory.
func (s *server) DialContext(_ context.Context, _, addr string) (net.Conn, error) {
	if addr != "127.0.0.1:"+strconv.Itoa(port) {
		return nil, errors.New("no route to " + addr)
	}
	s.mu.Lock()
	s.seen.connections++
	s.mu.Unlock()
	return s.ssh.Dial()
}

// boot takes the keys from user data, as running it would.
func (s *server) boot(userData []byte) {
	authorized, _, _, _, err := ssh.ParseAuthorizedKey(regexp.MustCompile(`authorized_key='(.*)'`).FindSubmatch(userData)[1])
	Expect(err).NotTo(HaveOccurred())
	hostKey := s.imageKey
	if private := regexp.MustCompile(`\nhost_key='([^']*)'`).FindSubmatch(userData)[1]; len(private) > 0 {
		hostKey, err = ssh.ParsePrivateKey(private)
		Expect(err).NotTo(HaveOccurred())
	}
	s.mu.Lock()
	s.authorized = authorized
	s.mu.Unlock()
	s.ssh.SetHostKey(hostKey)
}

func (s *server) counts() seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func (s *server) dropLinks() { s.ssh.Down()() }

func (s *server) switchOff() { s.ssh.Down() }

func (s *server) authorize(_ string, key ssh.PublicKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen.attempts++
	if s.authorized == nil || !bytes.Equal(key.Marshal(), s.authorized.Marshal()) {
		return false
	}
	s.seen.logins++
	return true
}

func (s *server) forward(ctx context.Context, host string, _ int) (net.Conn, error) {
	switch host {
	case "down":
		return nil, sshserver.ErrRefused
	case "silent":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	near, far := net.Pipe()
	s.ssh.Go(func() {
		_, _ = io.WriteString(far, host)
		_ = far.Close()
	})
	return near, nil
}
