package sshfake

import (
	"bytes"
	"io"
	"net"
	"sync"
)

// pipe returns the ends of a connection. The server's writes are queued, since
// both ends of SSH speak first and a bare net.Pipe would deadlock.
func pipe(routines *sync.WaitGroup) (client, server net.Conn) {
	client, far := net.Pipe()
	queued := &queuedConn{Conn: far}
	queued.changed.L = &queued.mu
	routines.Go(queued.flush)
	return client, queued
}

// queuedConn never blocks in Write. SSH's windows bound what it holds.
type queuedConn struct {
	net.Conn

	mu      sync.Mutex
	changed sync.Cond
	queue   bytes.Buffer
	closed  bool
}

func (c *queuedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.changed.Signal()
	return c.queue.Write(p)
}

// Close drops what is queued, as a broken link does.
func (c *queuedConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.changed.Signal()
	return c.Conn.Close()
}

func (c *queuedConn) flush() {
	defer c.Close()
	buffer := make([]byte, 64<<10)
	for {
		c.mu.Lock()
		for c.queue.Len() == 0 && !c.closed {
			c.changed.Wait()
		}
		n, _ := c.queue.Read(buffer)
		c.mu.Unlock()
		if _, err := c.Conn.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// relay copies both ways. It returns, with both closed, when either has ended.
func relay(a, b io.ReadWriteCloser) {
	var other sync.WaitGroup
	carry := func(to io.WriteCloser, from io.Reader) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	other.Go(func() { carry(a, b) })
	carry(b, a)
	other.Wait()
}

// listener is a port on a machine's loopback.
type listener struct {
	port    int
	conns   chan net.Conn
	closed  chan struct{}
	release func()
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.release()
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port} }
