package sshtarget

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// sftpLinger is how long an unused SFTP session is kept for the next call. It
// takes one of the few sessions that a server allows.
const sftpLinger = 250 * time.Millisecond

// sftpSession is an SFTP client that its users share.
type sftpSession struct {
	*sftp.Client
	session *session
	meter   *listingMeter

	users int // guarded by the pool's mu
	idle  *time.Timer
}

// sftpPool opens an SFTP session when one is needed, and closes it when not.
type sftpPool struct {
	conn    *Conn
	opening chan struct{} // a mutex that a context can end the wait for

	mu      sync.Mutex
	current *sftpSession
}

func (p *sftpPool) acquire(ctx context.Context) (*sftpSession, error) {
	select {
	case p.opening <- struct{}{}:
		defer func() { <-p.opening }()
	case <-ctx.Done():
		return nil, contextError(ctx)
	}
	if s := p.reuse(); s != nil {
		return s, nil
	}
	s, err := p.conn.openSFTP(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current, s.users = s, 1
	return s, nil
}

func (p *sftpPool) reuse() *sftpSession {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.current
	if s == nil || s.meter.ended.Load() {
		return nil
	}
	if s.users++; s.idle != nil {
		s.idle.Stop()
	}
	return s
}

// retain adds a user to a session that has one.
func (p *sftpPool) retain(s *sftpSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users++
}

func (p *sftpPool) release(s *sftpSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	s.idle = time.AfterFunc(sftpLinger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.users == 0 {
			s.meter.ended.Store(true)
			s.session.release()
		}
	})
}

// openSFTP starts sftp-server by its path, which works under sudo, after a
// greeting and without a Subsystem line. Failing that, sshd may have one built in.
func (c *Conn) openSFTP(ctx context.Context) (*sftpSession, error) {
	token := rand.Text()
	server, err := encodeScript(token, remote.Script{Library: remote.SFTP, Sudo: c.sudo, Calls: []remote.Call{remote.Do("serve", token)}})
	if err != nil {
		return nil, err
	}
	s, err := c.startSFTP(ctx, func(in *session) (*bufio.Reader, error) {
		server.start(in, io.Discard)
		_, err := server.hello()
		return server.stdout, err
	})
	if notStarted, ok := errors.AsType[*startError](err); !ok || !strings.Contains(notStarted.said, "sftp-server") {
		return s, err
	}
	const advice = "install OpenSSH's sftp-server, or use ReadFile and DownloadTree, which need none"
	if c.sudo {
		return nil, fmt.Errorf("%w: %s", err, advice)
	}
	s, subsystemErr := c.startSFTP(ctx, func(in *session) (*bufio.Reader, error) {
		return bufio.NewReader(in), in.request("subsystem", sshString("sftp"))
	})
	if subsystemErr != nil {
		return nil, fmt.Errorf("%w, and %w: %s", err, subsystemErr, advice)
	}
	return s, nil
}

func (c *Conn) startSFTP(ctx context.Context, start func(*session) (*bufio.Reader, error)) (*sftpSession, error) {
	in, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	s, err := inBackground(ctx, func() (*sftpSession, error) {
		output, err := start(in)
		if err != nil {
			return nil, err
		}
		meter := &listingMeter{r: output}
		// The library's concurrent reads take a short answer for the end of the file.
		client, err := sftp.NewClientPipe(meter, in, sftp.UseConcurrentReads(false))
		if err != nil {
			return nil, in.link.blame(fmt.Errorf("start SFTP: %w", err))
		}
		return &sftpSession{Client: client, session: in, meter: meter}, nil
	})
	if err != nil {
		in.release()
	}
	return s, err
}

// listingMeter ends an SFTP stream in which one listing goes on for too long,
// which the library would gather in memory.
type listingMeter struct {
	r    *bufio.Reader
	left int // of the current packet

	listed atomic.Int64 // since a ReadDir last returned
	ended  atomic.Bool
}

func (m *listingMeter) Read(p []byte) (n int, err error) {
	defer func() {
		if err != nil {
			m.ended.Store(true)
		}
	}()
	if m.left == 0 {
		const namePacket = 104
		head, err := m.r.Peek(5)
		if err != nil {
			return 0, err
		}
		m.left = 4 + int(min(binary.BigEndian.Uint32(head), maxInMemory))
		if head[4] == namePacket && m.listed.Add(int64(m.left)) > maxInMemory {
			return 0, ErrTooLarge
		}
	}
	n, err = m.r.Read(p[:min(len(p), m.left)])
	m.left -= n
	return n, err
}
