package transfer

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// sftpLinger is how long an unused SFTP session is kept for the next call. It
// takes one of the few sessions that a server allows.
const sftpLinger = 250 * time.Millisecond

// sftpSession is an SFTP client that the calls and open files of a view share.
type sftpSession struct {
	*sftp.Client
	session *link.Session
	meter   *listingMeter

	mu    sync.Mutex
	users int
}

// retain keeps the session open until sftpLinger after release is called.
func (s *sftpSession) retain() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users++
	return sync.OnceFunc(func() { time.AfterFunc(sftpLinger, s.dropUser) })
}

func (s *sftpSession) dropUser() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	if s.users == 0 {
		s.meter.ended.Store(true)
		s.session.Release()
	}
}

// session returns the view's SFTP session, and opens one if there is none. The
// caller must call release.
func (m *machineFS) session() (s *sftpSession, release func(), err error) {
	ctx, end := m.client.Begin(m.ctx)
	defer end()
	select {
	case m.opening <- struct{}{}:
		defer func() { <-m.opening }()
	case <-ctx.Done():
		return nil, nil, link.ContextError(ctx)
	}
	if m.current != nil {
		release := m.current.retain()
		if !m.current.meter.ended.Load() {
			return m.current, release, nil
		}
		release()
	}
	m.current, err = m.client.openSFTP(ctx, m.dir)
	if err != nil {
		return nil, nil, err
	}
	return m.current, m.current.retain(), nil
}

// openSFTP starts the program sftp-server. If the machine has none, it tries
// the sftp subsystem, which sshd may have built in.
func (c Client) openSFTP(ctx context.Context, dir string) (*sftpSession, error) {
	var setup []remote.Call
	if !path.IsAbs(dir) {
		setup = append(setup, remote.Workdir(".")) // fails if the home is missing
	}
	s, err := c.connectSFTP(ctx, func(in *link.Session) (*bufio.Reader, error) { return c.StartSFTP(in, setup...) })
	if !errors.Is(err, shell.ErrNoSFTPServer) {
		return s, err
	}
	const advice = "install OpenSSH's sftp-server, or use ReadFile and DownloadTree, which need none"
	if c.Sudo {
		return nil, fmt.Errorf("%w: %s", err, advice)
	}
	s, subsystemErr := c.connectSFTP(ctx, func(in *link.Session) (*bufio.Reader, error) {
		return bufio.NewReader(in), in.Request("subsystem", link.String("sftp"))
	})
	if subsystemErr != nil {
		return nil, fmt.Errorf("%w, and %w: %s", err, subsystemErr, advice)
	}
	return s, nil
}

func (c Client) connectSFTP(ctx context.Context, start func(*link.Session) (*bufio.Reader, error)) (*sftpSession, error) {
	in, err := c.Session(ctx)
	if err != nil {
		return nil, err
	}
	s, err := link.Interruptible(ctx, func() (*sftpSession, error) {
		output, err := start(in)
		if err != nil {
			return nil, err
		}
		meter := &listingMeter{r: output}
		// With concurrent reads, the library mistakes a short answer for the end of
		// the file.
		client, err := sftp.NewClientPipe(meter, in, sftp.UseConcurrentReads(false))
		if err != nil {
			return nil, in.Link.LostOr(fmt.Errorf("start SFTP: %w", err))
		}
		return &sftpSession{Client: client, session: in, meter: meter}, nil
	})
	if err != nil {
		in.Release()
	}
	return s, err
}

// listingMeter ends an SFTP stream if one directory listing gets too large. The
// library would keep all of it in memory.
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
		m.left = 4 + int(min(binary.BigEndian.Uint32(head), shell.MaxInMemory))
		if head[4] == namePacket {
			m.listed.Add(int64(m.left))
		}
		if m.listed.Load() > shell.MaxInMemory {
			return 0, shell.ErrTooLarge
		}
	}
	n, err = m.r.Read(p[:min(len(p), m.left)])
	m.left -= n
	return n, err
}
