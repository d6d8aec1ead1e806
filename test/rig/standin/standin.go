// Package standin is an SSH server that a test puts in a machine's place. It
// accepts any key and shows a host key of its own. Each session is passed on to a
// machine that the test names, so a client finds nothing else amiss.
package standin

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Server is a sshtarget.Dialer that leads to itself, whatever the address. It
// opens no socket.
type Server struct {
	server *sshserver.Server
	behind *ssh.Client

	mu       sync.Mutex
	received strings.Builder
}

// New returns a Server in front of the fake machine at addr, to which it logs in
// with login. It ends with the test.
func New(ctx context.Context, t bootstraptest.T, addr string, login sshtarget.Config) *Server {
	t.Helper()
	conn, err := login.Via.DialContext(ctx, "tcp", addr)
	if err != nil {
		t.Fatalf("standin: %v", err)
	}
	link, channels, requests, err := ssh.NewClientConn(conn, addr, &ssh.ClientConfig{
		User: login.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(login.Signers...)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		t.Fatalf("standin: %v", err)
	}
	s := &Server{behind: ssh.NewClient(link, channels, requests)}
	s.server = sshserver.New(sshserver.Options{
		Authorize: func(string, ssh.PublicKey) bool { return true },
		Forward:   func(context.Context, string, int) (net.Conn, error) { return nil, sshserver.ErrRefused },
		Session:   s.passOn,
	})
	t.Cleanup(func() {
		s.server.Down()
		_ = s.behind.Close()
		s.server.Wait()
	})
	return s
}

// DialContext returns a connection to the Server.
func (s *Server) DialContext(context.Context, string, string) (net.Conn, error) {
	return s.server.Dial()
}

// HostKey returns the key that the Server shows.
func (s *Server) HostKey() ssh.PublicKey { return s.server.HostKey() }

// Received returns the commands and the input of all sessions so far.
func (s *Server) Received() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received.String()
}

// Write adds to what [Server.Received] returns.
func (s *Server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received.Write(p)
}

func (s *Server) passOn(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	request, asked := <-requests
	var exec struct{ Command string }
	if !asked || ssh.Unmarshal(request.Payload, &exec) != nil {
		return
	}
	_ = request.Reply(true, nil)
	s.server.Go(func() { ssh.DiscardRequests(requests) })
	_, _ = io.WriteString(s, exec.Command)

	session, err := s.behind.NewSession()
	if err != nil {
		return
	}
	defer session.Close()
	session.Stdout, session.Stderr = channel, channel.Stderr()
	stdin, _ := session.StdinPipe() // it fails only after the start
	if session.Start(exec.Command) != nil {
		return
	}
	s.server.Go(func() {
		_, _ = io.Copy(stdin, io.TeeReader(channel, s))
		_ = stdin.Close()
	})
	var status struct{ Code uint32 }
	if exit, failed := errors.AsType[*ssh.ExitError](session.Wait()); failed {
		status.Code = uint32(exit.ExitStatus())
	}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
}

// NewStranger returns a Server in front of a fake machine of its own, and that
// machine's Env. The machine takes any file, and each command succeeds.
func NewStranger(ctx context.Context, t bootstraptest.T) (*Server, *bootstraptest.Env) {
	t.Helper()
	env := bootstraptest.New(t, bootstraptest.Options{Bare: true})
	env.Handle("", bootstraptest.Reply(""))
	return New(ctx, t, env.AddStatic("stranger").Addresses[0].Address+":22", env.Config.SSH), env
}
