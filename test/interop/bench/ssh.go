package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	gardener       = "Gardener"
	serialGardener = "Gardener, serial"
	openSSH        = "OpenSSH"
	rsync          = "rsync"
	tar            = "tar"
	scp            = "scp"
	tenTimes       = "ten times as much"

	far       = 50 * time.Millisecond
	machines  = 20
	inARow    = 50
	files     = 200
	fileSize  = 2 << 10
	largeSize = 64 << 20
	targetDir = "/var/lib/bench/"
)

// sshBench has the three clients on one site.
type sshBench struct {
	*bench
	*site
	us           *ourClient
	gardener     *gardenerClient
	stock        *stockClient
	small, large *payload
}

func (b *bench) ssh(ctx context.Context) (err error) {
	s := &sshBench{bench: b, site: &site{}}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.start(ctx); err != nil {
		return err
	}
	if err := s.grow(ctx, machines); err != nil {
		return err
	}
	s.us, s.gardener = &ourClient{site: s.site}, &gardenerClient{site: s.site}
	if s.stock, err = newStockClient(s.site); err != nil {
		return err
	}
	if s.small, s.large, err = s.payloads(1); err != nil {
		return err
	}
	for _, roundTrip := range []time.Duration{far, 0} {
		s.proxy.SetRoundTrip(roundTrip)
		at := func(rows func(context.Context, time.Duration) error) step {
			return func(ctx context.Context) error { return rows(ctx, roundTrip) }
		}
		if err := inOrder(at(s.cold), connectFirst(s.us), connectFirst(s.gardener), connectFirst(s.stock),
			at(s.commands), at(s.transfers), at(s.flushes), s.us.leave, s.gardener.leave, s.stock.leave)(ctx); err != nil {
			return err
		}
	}
	return s.scale(ctx)
}

func (s *sshBench) payloads(factor int) (small, large *payload, err error) {
	if small, err = s.newPayload(factor*files, fileSize); err != nil {
		return nil, nil, err
	}
	large, err = s.newPayload(1, int64(factor)*largeSize)
	return small, large, err
}

// each returns a contender for each client.
func (s *sshBench) each(build func(sshClient) contender) []contender {
	contenders := []contender{build(s.us), build(s.gardener), build(s.stock)}
	for i, name := range []string{ours, gardener, openSSH} {
		contenders[i].name = name
	}
	return contenders
}

func (s *sshBench) cold(ctx context.Context, roundTrip time.Duration) error {
	connect := newRow("Connect, both hops", roundTrip)
	if err := s.race(ctx, connect, s.each(func(c sshClient) contender { return contender{run: connectFirst(c), tidy: c.leave} })...); err != nil {
		return err
	}
	many := newRow("Connect and one command on 20 machines", roundTrip)
	serial := contender{name: serialGardener, run: visit(s.gardener, machines, 1), tidy: s.gardener.leave, slow: roundTrip > 0}
	err := s.race(ctx, many, append(s.each(func(c sshClient) contender {
		return contender{run: visit(c, machines, machines), tidy: c.leave}
	}), serial)...)
	if roundTrip == far {
		many.mustBeat(1, gardener)
	}
	return err
}

func (s *sshBench) commands(ctx context.Context, roundTrip time.Duration) error {
	// Nobody is timed while another's last command is still being cleared away.
	idle := func(context.Context) error { time.Sleep(200 * time.Millisecond); return nil }
	one, many := newRow("One command", roundTrip), newRow("The mean of 50 commands in a row", roundTrip)
	one.repeats, many.repeats = 1, inARow
	for _, r := range []*row{one, many} {
		if err := s.race(ctx, r, s.each(func(c sshClient) contender {
			command := func(ctx context.Context) error { return c.command(ctx, 0) }
			return contender{prepare: idle, run: inOrder(slices.Repeat([]step{command}, r.repeats)...)}
		})...); err != nil {
			return err
		}
		r.mustBeat(map[time.Duration]float64{far: 1.7, 0: 1}[roundTrip], gardener, openSSH)
	}
	return nil
}

func (s *sshBench) transfers(ctx context.Context, roundTrip time.Duration) error {
	type copier struct {
		name string
		copy func(*payload, string) step
		slow bool // for many files
	}
	copiers := []copier{
		{ours, s.us.copy, false},
		{gardener, s.gardener.copy, true},
		{rsync, s.stock.copier(`exec rsync -a -e "ssh -F $CONFIG" "$1/" "machine-0:$2/"`), false},
		{tar, s.stock.copier(`tar -C "$1" -cf - . | ssh -F "$CONFIG" machine-0 tar -C "$2" -xf -`), false},
		{scp, s.stock.copier(`exec scp -F "$CONFIG" -qr "$1"/* "machine-0:$2/"`), roundTrip > 0},
	}
	// A link keeps its extra logins, so a first large file needs a new link, which is in use like the others.
	newLink := inOrder(s.us.leave, connectFirst(s.us), func(ctx context.Context) error { return s.us.command(ctx, 0) })
	firstLarge := inOrder(newLink, s.us.copy(s.large, targetDir+ours))
	// race runs ourFirst, if there is one, before each of our runs.
	race := func(r *row, p *payload, unchanged bool, ourFirst step) error {
		var contenders []contender
		for _, c := range copiers {
			dir := targetDir + c.name
			prepare := s.clear(dir)
			if c.name == ours {
				prepare = inOrder(ourFirst, prepare)
			}
			if unchanged && c.name == ours {
				prepare = inOrder(prepare, c.copy(p, dir))
			} else if unchanged { // rsync keeps the times that it compares, and the others do not look
				prepare = inOrder(prepare, copiers[2].copy(p, dir))
			}
			contenders = append(contenders, contender{c.name, prepare, c.copy(p, dir), s.verify(p, dir), c.slow && p == s.small})
		}
		return s.race(ctx, r, contenders...)
	}
	fresh, same, large := newRow("200 files of 2 KiB", roundTrip), newRow("200 unchanged files of 2 KiB", roundTrip), newRow("One file of 64 MiB", roundTrip)
	err := errors.Join(race(fresh, s.small, false, nil), race(same, s.small, true, nil), race(large, s.large, false, newLink))
	if roundTrip == 0 {
		large.mustBeat(1, gardener)
	} else {
		fresh.mustBeat(1, tar)
		fresh.mustBeat(3, rsync)
		same.mustBeat(5, rsync)
		large.mustBeat(1.8, gardener, rsync, tar, scp)
		second := newRow("A second 64 MiB on the same Conn", roundTrip)
		err = errors.Join(err, race(second, s.large, false, firstLarge))
		second.mustBeat(2.5, gardener, rsync, tar, scp)
	}
	return err
}

// flushes races us against ourselves, with the flush that no peer makes. The
// machines keep their files in memory, so a disk's own time comes on top.
func (s *sshBench) flushes(ctx context.Context, roundTrip time.Duration) error {
	flushing, dir := *s.us, targetDir+ours
	flushing.flush = true
	race := func(work string, p *payload) error {
		send := func(name string, c *ourClient) contender {
			return contender{name: name, prepare: s.clear(dir), run: c.copy(p, dir), tidy: s.verify(p, dir)}
		}
		return s.race(ctx, newRow("Flush: "+work, roundTrip), send(ours, s.us), send("with the flush", &flushing))
	}
	return errors.Join(race("200 files of 2 KiB", s.small), race("one file of 64 MiB", s.large))
}

// scale races us against ourselves, at ten times the size.
func (s *sshBench) scale(ctx context.Context) error {
	if s.quick || !s.only.MatchString("Scale") {
		return nil
	}
	s.proxy.SetRoundTrip(far)
	moreFiles, larger, err := s.payloads(10)
	if err != nil {
		return err
	}
	send := func(name string, p *payload) contender {
		dir := targetDir + ours
		return contender{name: name, prepare: inOrder(s.clear(dir), connectFirst(s.us)), run: s.us.copy(p, dir), tidy: inOrder(s.us.leave, s.verify(p, dir))}
	}
	reach := func(name string, n int) contender {
		return contender{name: name, prepare: func(ctx context.Context) error { return s.grow(ctx, 10*machines) }, run: visit(s.us, n, n), tidy: s.us.leave}
	}
	rows := []*row{newRow("Scale: 200 and 2,000 files", far), newRow("Scale: 64 and 640 MiB", far), newRow("Scale: 20 and 200 machines", far)}
	for i, pair := range [][]contender{
		{send(ours, s.small), send(tenTimes, moreFiles)},
		{send(ours, s.large), send(tenTimes, larger)},
		{reach(ours, machines), reach(tenTimes, 10*machines)},
	} {
		if err := s.race(ctx, rows[i], pair...); err != nil {
			return err
		}
		rows[i].mustScale(5)
	}
	if !slices.Contains(s.rows, rows[1]) {
		return nil
	}
	peak, err := peakMemory(ctx, send(ours, larger))
	rows[1].Notes = []string{fmt.Sprintf("%d MiB of memory", peak>>20)}
	return err
}

// peakMemory returns how far the live heap and the stacks grow in a run, which
// includes what the proxy holds.
func peakMemory(ctx context.Context, c contender) (int64, error) {
	inUse := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	before, peak := inUse(), int64(0)
	sampling, stop := context.WithCancel(ctx)
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; sampling.Err() == nil; time.Sleep(100 * time.Millisecond) {
			peak = max(peak, inUse()-before)
		}
	})
	_, err := c.once(ctx)
	stop()
	sampler.Wait()
	return peak, err
}
