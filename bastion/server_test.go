package bastion_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"regexp"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
)

// server stands in for a bastion's sshd. A tunnel through it answers with the
// host that was asked for, except that "down" refuses and "silent" never answers.
type server struct {
	port     int
	imageKey ssh.Signer

	mu         sync.Mutex
	hostKey    ssh.Signer
	authorized ssh.PublicKey
	conns      []net.Conn
	off        bool
	seen       seen
}

// seen counts what a server was asked.
type seen struct{ connections, attempts, logins int }

func newServer() *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	_, private, _ := ed25519.GenerateKey(nil)
	imageKey, err := ssh.NewSignerFromKey(private)
	Expect(err).NotTo(HaveOccurred())

	s := &server{port: listener.Addr().(*net.TCPAddr).Port, imageKey: imageKey, hostKey: imageKey}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { s.serve(conn) })
		}
	})
	DeferCleanup(func() { _ = listener.Close(); s.switchOff(); running.Wait() })
	return s
}

// boot takes the keys from user data, as running it would.
func (s *server) boot(userData []byte) {
	authorized, _, _, _, err := ssh.ParseAuthorizedKey(regexp.MustCompile(`authorized_key='(.*)'`).FindSubmatch(userData)[1])
	Expect(err).NotTo(HaveOccurred())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.authorized, s.hostKey, s.off = authorized, s.imageKey, false
	if private := regexp.MustCompile(`\nhost_key='([^']*)'`).FindSubmatch(userData)[1]; len(private) > 0 {
		s.hostKey, err = ssh.ParsePrivateKey(private)
		Expect(err).NotTo(HaveOccurred())
	}
}

func (s *server) counts() seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func (s *server) dropLinks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
}

func (s *server) switchOff() {
	s.mu.Lock()
	s.off = true
	s.mu.Unlock()
	s.dropLinks()
}

func (s *server) serve(conn net.Conn) {
	defer conn.Close()
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.seen.attempts++; s.authorized == nil || !bytes.Equal(key.Marshal(), s.authorized.Marshal()) {
			return nil, errors.New("unknown key")
		}
		s.seen.logins++
		return nil, nil
	}}
	s.mu.Lock()
	s.conns, s.seen.connections = append(s.conns, conn), s.seen.connections+1
	config.AddHostKey(s.hostKey)
	off := s.off
	s.mu.Unlock()
	if off {
		return
	}

	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for request := range channels {
		var to struct {
			Host string
			Rest []byte `ssh:"rest"`
		}
		switch {
		case request.ChannelType() != "direct-tcpip" || ssh.Unmarshal(request.ExtraData(), &to) != nil:
			_ = request.Reject(ssh.Prohibited, "forwarding only")
		case to.Host == "down":
			_ = request.Reject(ssh.ConnectionFailed, "refused")
		case to.Host != "silent":
			if channel, requests, err := request.Accept(); err == nil {
				go ssh.DiscardRequests(requests)
				_, _ = io.WriteString(channel, to.Host)
				_ = channel.Close()
			}
		}
	}
}
