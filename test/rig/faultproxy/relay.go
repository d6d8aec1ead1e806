package faultproxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	readSize = 128 << 10
	// queueLength is how many reads may be in flight. SSH's windows fill first.
	queueLength = 8192
	// slicesPerSecond is how finely a limited rate is spread.
	slicesPerSecond = 100
)

// relay is one connection.
type relay struct {
	proxy          *Proxy
	client, server net.Conn
	life           context.Context
	end            context.CancelFunc

	// Guarded by the proxy's lock.
	lastActive time.Time
	forgotten  bool
}

// chunk is one read on its way: data, or else how the stream ended.
type chunk struct {
	data []byte
	err  error
	read time.Time
}

func (p *Proxy) carry(client, server net.Conn) {
	r := &relay{proxy: p, client: client, server: server, lastActive: time.Now()}
	r.life, r.end = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		r.cut()
		return
	}
	p.relays[r] = struct{}{}
	p.total++
	p.routines.Go(func() {
		up, down := make(chan chunk, queueLength), make(chan chunk, queueLength)
		var halves sync.WaitGroup
		halves.Go(func() { r.collect(client, up) })
		halves.Go(func() { r.collect(server, down) })
		halves.Go(func() { r.deliver(Up, up, server) })
		halves.Go(func() { r.deliver(Down, down, client) })
		halves.Wait()
		r.cut()
		p.locked(func() { delete(p.relays, r) })
	})
}

func (r *relay) cut() {
	r.end()
	_, _ = r.client.Close(), r.server.Close()
}

func (r *relay) collect(src net.Conn, queue chan<- chunk) {
	buffer := make([]byte, readSize)
	for {
		n, err := src.Read(buffer)
		select {
		case queue <- chunk{data: append([]byte(nil), buffer[:n]...), err: err, read: time.Now()}:
		case <-r.life.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (r *relay) deliver(d Direction, queue <-chan chunk, dst net.Conn) {
	for {
		var c chunk
		select {
		case c = <-queue:
		case <-r.life.Done():
			return
		}
		var delay time.Duration
		r.proxy.locked(func() { delay = r.proxy.roundTrip / 2 })
		r.sleep(time.Until(c.read.Add(delay)))
		if !r.send(d, c.data, dst) {
			return
		}
		if c.err != nil {
			r.awaitPassage()
			half, ok := dst.(interface{ CloseWrite() error })
			if !ok || !errors.Is(c.err, io.EOF) || half.CloseWrite() != nil {
				r.cut()
			}
			return
		}
	}
}

// send writes data under the current faults, and reports whether to go on.
func (r *relay) send(d Direction, data []byte, dst net.Conn) bool {
	for len(data) > 0 {
		if r.awaitPassage(); r.life.Err() != nil {
			return false
		}
		n, takes, last := r.proxy.allow(d, len(data))
		r.sleep(takes)
		_, err := dst.Write(data[:n])
		if last {
			r.proxy.Cut()
		}
		if err != nil {
			// What dst sent before it went away is still on its way back.
			r.proxy.locked(func() { takes = r.proxy.roundTrip })
			r.sleep(takes + hangUpGrace)
			r.cut()
			return false
		}
		data = data[n:]
	}
	return true
}

const hangUpGrace = 50 * time.Millisecond

// allow books up to want bytes, and says how long they take and whether the
// cut follows them.
func (p *Proxy) allow(d Direction, want int) (n int, takes time.Duration, last bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n = want
	if p.rate > 0 {
		n = min(n, p.rate/slicesPerSecond+1)
		takes = time.Duration(n) * time.Second / time.Duration(p.rate)
	}
	if left := p.cutAt[d] - p.carried[d]; p.cutAt[d] >= 0 && left <= int64(n) {
		n, last, p.cutAt[d] = int(left), true, -1
	}
	p.carried[d] += int64(n)
	return n, takes, last
}

// awaitPassage blocks while the relay is silent or forgotten, until it is cut.
func (r *relay) awaitPassage() {
	p := r.proxy
	p.mu.Lock()
	r.forgotten = r.forgotten || p.idleLimit > 0 && time.Since(r.lastActive) > p.idleLimit
	r.lastActive = time.Now()
	forgotten, resumed := r.forgotten, p.resumed
	p.mu.Unlock()
	switch {
	case forgotten:
		<-r.life.Done()
	case resumed != nil:
		select {
		case <-resumed:
		case <-r.life.Done():
		}
	}
}

func (r *relay) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-r.life.Done():
	}
}
