// Package faultproxy is a TCP relay that behaves like a bad network, for tests
// and benchmarks: it delays, throttles, cuts and silences what it carries.
//
// A [Proxy] takes connections in two ways, in any mix: [Proxy.Listen] and
// [Proxy.Serve] give an address for other programs, and [Proxy.DialContext]
// makes it a dialer. Every setting applies at once, to open connections too.
package faultproxy

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// Dialer reaches the far side, for example inside a network namespace.
type Dialer interface {
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)
}

// Direction is one half of a connection.
type Direction int

const (
	// Up is from the client to the server.
	Up Direction = iota
	// Down is from the server to the client.
	Down
)

// Proxy relays connections faithfully until told otherwise. It is safe for
// concurrent use.
type Proxy struct {
	dialer   Dialer
	life     context.Context
	end      context.CancelFunc
	routines sync.WaitGroup

	mu        sync.Mutex
	relays    map[*relay]struct{}
	total     int
	carried   [2]int64
	cutAt     [2]int64 // a value of carried; negative: never
	roundTrip time.Duration
	rate      int
	idleLimit time.Duration
	resumed   chan struct{} // nil unless silent
}

// New returns a Proxy that reaches servers through dialer; nil means directly.
// The caller closes it.
func New(dialer Dialer) *Proxy {
	if dialer == nil {
		dialer = &net.Dialer{}
	}
	p := &Proxy{dialer: dialer, relays: map[*relay]struct{}{}, cutAt: [2]int64{-1, -1}}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Listen relays from a new loopback port to upstream, and returns its address.
func (p *Proxy) Listen(upstream string) (string, error) {
	listener, err := new(net.ListenConfig).Listen(p.life, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	p.Serve(listener, upstream)
	return listener.Addr().String(), nil
}

// Serve relays from listener to upstream in the background, and closes
// listener with the Proxy. If upstream refuses, the client is hung up on.
func (p *Proxy) Serve(listener net.Listener, upstream string) {
	p.routines.Go(func() {
		<-p.life.Done()
		_ = listener.Close()
	})
	p.routines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.routines.Go(func() {
				server, err := p.dialer.DialContext(p.life, "tcp", upstream)
				if err != nil {
					_ = client.Close()
					return
				}
				p.carry(client, server)
			})
		}
	})
}

// DialContext connects to addr through the Proxy. The result is a real TCP
// connection, with a kernel's buffers.
func (p *Proxy) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if p.life.Err() != nil {
		return nil, net.ErrClosed
	}
	server, err := p.dialer.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far, err := loopbackPair(ctx)
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	p.carry(far, server)
	return near, nil
}

func loopbackPair(ctx context.Context) (near, far net.Conn, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = listener.Close() }()
	if near, err = new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	if far, err = listener.Accept(); err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	return near, far, nil
}

// SetRoundTrip delays each direction by half of d, without limiting the
// bandwidth. The TCP handshake is not delayed. Zero means no delay.
func (p *Proxy) SetRoundTrip(d time.Duration) { p.locked(func() { p.roundTrip = d }) }

// SetRate limits each direction of each connection to so many bytes a second.
// The rest queues, as in a bloated router. Zero means no limit.
func (p *Proxy) SetRate(bytesPerSecond int) { p.locked(func() { p.rate = bytesPerSecond }) }

// DropIdle acts like a NAT: a connection that has carried nothing for d is
// forgotten, and neither end is told. Zero means never.
func (p *Proxy) DropIdle(d time.Duration) { p.locked(func() { p.idleLimit = d }) }

// Cut closes all open connections. New ones work.
func (p *Proxy) Cut() {
	p.locked(func() {
		for r := range p.relays {
			r.cut()
			delete(p.relays, r)
		}
	})
}

// CutAfter delivers exactly n more bytes in direction d, over all connections
// together, and calls [Proxy.Cut] once when they are through. A negative n
// disarms it.
func (p *Proxy) CutAfter(d Direction, n int64) {
	p.locked(func() {
		if p.cutAt[d] = p.carried[d] + n; n < 0 {
			p.cutAt[d] = -1
		}
	})
}

// Silence holds back all data and hang-ups, of new connections too, until
// [Proxy.Resume].
func (p *Proxy) Silence() {
	p.locked(func() {
		if p.resumed == nil {
			p.resumed = make(chan struct{})
		}
	})
}

// Resume delivers what [Proxy.Silence] held back.
func (p *Proxy) Resume() {
	p.locked(func() {
		if p.resumed != nil {
			close(p.resumed)
			p.resumed = nil
		}
	})
}

// Connections returns how many connections have reached a server so far.
func (p *Proxy) Connections() (n int) {
	p.locked(func() { n = p.total })
	return n
}

// Open returns how many connections are open now.
func (p *Proxy) Open() (n int) {
	p.locked(func() { n = len(p.relays) })
	return n
}

// Bytes returns how much has been delivered in direction d so far.
func (p *Proxy) Bytes(d Direction) (n int64) {
	p.locked(func() { n = p.carried[d] })
	return n
}

// Close cuts all connections, stops listening and waits for the goroutines.
func (p *Proxy) Close() {
	p.locked(p.end)
	p.Cut()
	p.routines.Wait()
}

func (p *Proxy) locked(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
}
