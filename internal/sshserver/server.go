// Package sshserver is the SSH server behind all our fakes: bootstraptest's
// machines and bastions, and those in this module's own tests. It authenticates
// clients and forwards their TCP connections. Sessions are handed to
// [Options.Session].
package sshserver

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"
)

// ErrRefused is the error of a dial to a port where nothing listens.
var ErrRefused = errors.New("Connection refused") //nolint:staticcheck // as OpenSSH words it

// Options say how a [Server] behaves.
type Options struct {
	// HostKey is the server's key. Nil means a new one.
	HostKey ssh.Signer
	// Authorize tells whether the key may log in as user. It is required.
	Authorize func(user string, key ssh.PublicKey) bool
	// Forward opens a TCP connection that a client has asked for. Its context
	// ends when the client's SSH connection does. It is required.
	Forward func(ctx context.Context, host string, port int) (net.Conn, error)
	// Session serves a session until its requests end. Nil refuses sessions.
	Session func(ssh.Channel, <-chan *ssh.Request)
}

// Server is an SSH server. It is safe for concurrent use.
type Server struct {
	goroutines sync.WaitGroup

	mu      sync.Mutex
	options Options // of which only HostKey changes
	links   map[net.Conn]bool
	outages int
}

// New returns a server that is up.
func New(o Options) *Server {
	if o.HostKey == nil {
		o.HostKey = NewKey()
	}
	return &Server{options: o, links: map[net.Conn]bool{}}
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
	return s.options.HostKey.PublicKey()
}

// SetHostKey makes later connections see another host key.
func (s *Server) SetHostKey(key ssh.Signer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.HostKey = key
}

// Dial returns an in-memory connection to the server.
func (s *Server) Dial() (net.Conn, error) {
	client, far := net.Pipe()
	server := &bufferedConn{Conn: far, queue: make(chan []byte, 1024)}
	server.life, server.end = context.WithCancel(context.Background())
	server.startFlush = sync.OnceFunc(func() { s.Go(server.flush) })
	if err := s.Accept(server); err != nil {
		return nil, err
	}
	return client, nil
}

// Accept serves a connection in the background. If the server is down, it closes it.
func (s *Server) Accept(link net.Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outages > 0 {
		_ = link.Close()
		return ErrRefused
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !s.options.Authorize(client.User(), key) {
			return nil, errors.New("not authorized")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(s.options.HostKey)
	s.links[link] = true
	s.Go(func() { s.serve(link, config) })
	return nil
}

// Down closes every connection, and refuses new ones until up is called.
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

// Go runs fn in a goroutine that [Server.Wait] waits for.
func (s *Server) Go(fn func()) { s.goroutines.Go(fn) }

// Wait returns when all goroutines of a server that is down have ended.
func (s *Server) Wait() { s.goroutines.Wait() }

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
	s.Go(func() { ssh.DiscardRequests(requests) })
	for offer := range channels {
		switch kind := offer.ChannelType(); {
		case kind == "direct-tcpip":
			s.Go(func() { s.tunnel(ctx, offer) })
		case kind == "session" && s.options.Session != nil:
			if channel, requests, err := offer.Accept(); err == nil {
				s.Go(func() { s.options.Session(channel, requests) })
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
		conn, err = s.options.Forward(ctx, to.Host, int(to.Port))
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
	s.Go(func() { ssh.DiscardRequests(requests) })
	s.Go(func() { copyAndClose(channel, conn) })
	copyAndClose(conn, channel)
}

func copyAndClose(to io.WriteCloser, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

// bufferedConn gives a net.Pipe the send buffer of a socket. Without one, both
// ends would block in their first write, since both ends of SSH speak first.
type bufferedConn struct {
	net.Conn
	queue      chan []byte
	startFlush func()
	life       context.Context
	end        context.CancelFunc
}

func (c *bufferedConn) Write(p []byte) (int, error) {
	c.startFlush()
	select {
	case c.queue <- bytes.Clone(p):
		return len(p), nil
	case <-c.life.Done():
		return 0, net.ErrClosed
	}
}

func (c *bufferedConn) flush() {
	for {
		select {
		case data := <-c.queue:
			_, _ = c.Conn.Write(data) // if this fails, so does the server's next read
		case <-c.life.Done():
			return
		}
	}
}

// Close drops what is queued, as a broken network connection does.
func (c *bufferedConn) Close() error {
	c.end()
	return c.Conn.Close()
}
