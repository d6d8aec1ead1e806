package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// site is a bastion behind a delaying proxy, and machines that only it reaches.
type site struct {
	dir      string
	proxy    *faultproxy.Proxy
	entrance string // the bastion, through the proxy
	bastion  *sandbox.Host
	machines []*sandbox.Host
	private  *sandbox.Network
	closers  []io.Closer
}

func (s *site) start(ctx context.Context) (err error) {
	s.proxy = faultproxy.New(nil)
	if s.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	public, err := sandbox.NewNetwork()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, public)
	if s.private, err = sandbox.NewPrivateNetwork(); err != nil {
		return err
	}
	s.closers = append(s.closers, s.private)
	if s.bastion, err = sandbox.StartHost(ctx, sandbox.HostOptions{Name: "bastion", Networks: []*sandbox.Network{public, s.private}}); err != nil {
		return err
	}
	s.closers = append(s.closers, s.bastion)
	s.entrance, err = s.proxy.Listen(s.bastion.Addr())
	return err
}

// grow starts machines until there are n. The bastion's key logs in to all.
func (s *site) grow(ctx context.Context, n int) error {
	for len(s.machines) < n {
		host, err := sandbox.StartHost(ctx, sandbox.HostOptions{
			Name:           fmt.Sprint("machine-", len(s.machines)),
			Networks:       []*sandbox.Network{s.private},
			AuthorizedKeys: []ssh.PublicKey{s.bastion.Signer.PublicKey()},
		})
		if err != nil {
			return err
		}
		s.machines, s.closers = append(s.machines, host), append(s.closers, host)
	}
	return nil
}

func (s *site) close() error {
	s.proxy.Close()
	errs := []error{os.RemoveAll(s.dir)}
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// payload is a local directory of random files.
type payload struct {
	dir   string
	names []string
	sums  string // as sha256sum prints them
}

// newPayload spreads the files over directories of twenty, unless there is only one.
func (s *site) newPayload(files int, size int64) (*payload, error) {
	p := &payload{dir: filepath.Join(s.dir, fmt.Sprintf("%dx%d", files, size))}
	random := rand.NewChaCha8([32]byte{})
	for i := range files {
		name := fmt.Sprintf("dir-%03d/manifest-%04d.yaml", i/20, i)
		if files == 1 {
			name = "large"
		}
		if err := os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o700); err != nil {
			return nil, err
		}
		file, err := os.Create(filepath.Join(p.dir, name))
		if err != nil {
			return nil, err
		}
		sum := sha256.New()
		_, err = io.CopyN(io.MultiWriter(file, sum), random, size)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		p.names, p.sums = append(p.names, name), p.sums+fmt.Sprintf("%x  ./%s\n", sum.Sum(nil), name)
	}
	return p, nil
}

// clear leaves an empty directory of the login's on the first machine.
func (s *site) clear(dir string) step {
	return func(ctx context.Context) error {
		_, err := s.machines[0].Run(ctx, `rm -rf "$1" && install -d -o gardener "$1"`, dir)
		return err
	}
}

// verify compares a directory on the first machine with its source.
func (s *site) verify(p *payload, dir string) step {
	return func(ctx context.Context) error {
		sums, err := s.machines[0].Run(ctx, `cd "$1" && find . -type f | LC_ALL=C sort | xargs sha256sum`, dir)
		if err == nil && sums != p.sums {
			err = fmt.Errorf("the %d files that arrived differ from the %d of the source", strings.Count(sums, "\n"), len(p.names))
		}
		return err
	}
}
