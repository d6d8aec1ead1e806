package sshfake

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

// ErrRefused is the error of a dial to a port where nothing listens.
var ErrRefused = errors.New("Connection refused") //nolint:staticcheck // as OpenSSH words it

// Login says who may log in to a [Server].
type Login struct {
	User string
	Keys []ssh.PublicKey
	// HostKey is the server's key. Nil: a new one.
	HostKey ssh.Signer
}

// Forward opens a connection that a client has asked a [Server] for. Its
// context ends with the client's link.
type Forward func(ctx context.Context, host string, port int) (net.Conn, error)

// Server is an SSH server.
type Server struct {
	forward  Forward
	session  func(ssh.Channel, <-chan *ssh.Request) // nil: none is allowed
	routines sync.WaitGroup

	mu      sync.Mutex
	login   Login
	links   map[net.Conn]bool
	outages int
}

// NewBastion returns a server that forwards connections and runs nothing.
func NewBastion(login Login, forward Forward) *Server {
	if login.HostKey == nil {
		login.HostKey = NewKey()
	}
	return &Server{login: login, forward: forward, links: map[net.Conn]bool{}}
}

// NewKey returns a new Ed25519 key.
func NewKey() ssh.Signer {
	// Neither call can fail with these arguments.
	_, private, _ := ed25519.GenerateKey(rand.Reader)
	signer, _ := ssh.NewSignerFromKey(private)
	return signer
}

// HostKey returns the key that the server shows.
func (s *Server) HostKey() ssh.PublicKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.login.HostKey.PublicKey()
}

// ChangeHostKey makes later connections see a new host key.
func (s *Server) ChangeHostKey() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.login.HostKey = NewKey()
}

// Dial returns a connection to the server.
func (s *Server) Dial() (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outages > 0 {
		return nil, ErrRefused
	}
	client, server := pipe(&s.routines)
	s.links[server] = true
	config := s.login.config()
	s.routines.Go(func() { s.serve(server, config) })
	return client, nil
}

// Down cuts every link, and refuses new ones until up is called.
func (s *Server) Down() (up func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outages++
	for link := range s.links {
		_ = link.Close()
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.outages--
	})
}

// Wait returns when all goroutines of a server that is down have ended.
func (s *Server) Wait() { s.routines.Wait() }

func (l Login) config() *ssh.ServerConfig {
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			offered := func(known ssh.PublicKey) bool { return bytes.Equal(known.Marshal(), key.Marshal()) }
			if client.User() != l.User || !slices.ContainsFunc(l.Keys, offered) {
				return nil, errors.New("not authorized")
			}
			return &ssh.Permissions{}, nil
		},
	}
	config.AddHostKey(l.HostKey)
	return config
}

func (s *Server) serve(link net.Conn, config *ssh.ServerConfig) {
	ctx, cancel := context.WithCancel(context.Background())
	defer func() {
		cancel()
		_ = link.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.links, link)
	}()
	_, channels, requests, err := ssh.NewServerConn(link, config)
	if err != nil {
		return
	}
	s.routines.Go(func() { ssh.DiscardRequests(requests) })
	for offer := range channels {
		switch kind := offer.ChannelType(); {
		case kind == "direct-tcpip":
			s.routines.Go(func() { s.tunnel(ctx, offer) })
		case kind == "session" && s.session != nil:
			if channel, requests, err := offer.Accept(); err == nil {
				s.routines.Go(func() { s.session(channel, requests) })
			}
		default:
			_ = offer.Reject(ssh.Prohibited, "this fake server opens no "+kind)
		}
	}
}

func (s *Server) tunnel(ctx context.Context, offer ssh.NewChannel) {
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	var conn net.Conn
	err := ssh.Unmarshal(offer.ExtraData(), &to)
	if err == nil {
		conn, err = s.forward(ctx, to.Host, int(to.Port))
	}
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	channel, requests, err := offer.Accept()
	if err != nil {
		_ = conn.Close()
		return
	}
	s.routines.Go(func() { ssh.DiscardRequests(requests) })
	relay(channel, conn)
}
