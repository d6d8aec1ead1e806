package sshtarget_test

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if !splitByFile() {
		sandbox.EnterTest()
	}
	suite.Main(m)
}

func TestSSHTarget(t *testing.T) {
	if splitByFile() {
		runEachFile(t)
		return
	}
	SetDefaultEventuallyTimeout(30 * time.Second)
	suite.Run(t, "sshtarget")
}

// splitByFile tells whether to run the specs of each file in a process of its own,
// several at a time. Most of them wait for a timeout, and Ginkgo runs specs in
// parallel only under its own command. Any Ginkgo flag, or coverage, turns this off.
func splitByFile() bool {
	split := !sandbox.Skipped() && sandbox.Current() == sandbox.Outside && testing.CoverMode() == ""
	flag.Visit(func(f *flag.Flag) { split = split && !strings.HasPrefix(f.Name, "ginkgo.") })
	return split
}

func runEachFile(t *testing.T) {
	files, err := filepath.Glob("*_test.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no test files in the working directory: %v", err)
	}
	// The race detector would sleep a second as each process of each sandbox exits.
	t.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	var processes errgroup.Group
	processes.SetLimit(4)
	for _, file := range files {
		processes.Go(func() error {
			t.Run(file, func(t *testing.T) {
				out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSSHTarget$",
					"-test.timeout="+flag.Lookup("test.timeout").Value.String(), "-ginkgo.focus-file=/"+regexp.QuoteMeta(file)+"$").CombinedOutput()
				t.Logf("%s", out)
				if err != nil {
					t.Error(err)
				}
			})
			return nil
		})
	}
	_ = processes.Wait()
}

// patience bounds a spec that would hang if the code were wrong.
const patience = SpecTimeout(2 * time.Minute)

// startHost starts a real OpenSSH server for the spec.
func startHost(ctx context.Context, o sandbox.HostOptions) *sandbox.Host {
	GinkgoHelper()
	host, err := sandbox.StartHost(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(host.Close)
	return host
}

func targetOf(host *sandbox.Host) sshtarget.Target {
	return sshtarget.Target{Name: host.Name, Addrs: []string{host.Addr()}}
}

// configFor returns a Config that logs in to host, after the given changes.
func configFor(host *sandbox.Host, changes ...func(*sshtarget.Config)) sshtarget.Config {
	config := sshtarget.Config{User: host.User, Signers: []ssh.Signer{host.Signer}, HostKeys: sshtarget.Pinned(host.HostKeys...)}
	for _, change := range changes {
		change(&config)
	}
	return config
}

func via(dialer sshtarget.Dialer) func(*sshtarget.Config) {
	return func(c *sshtarget.Config) { c.Via = dialer }
}

func keepAlive(interval time.Duration) func(*sshtarget.Config) {
	return func(c *sshtarget.Config) { c.KeepAlive = interval }
}

func asUser(user string) func(*sshtarget.Config) {
	return func(c *sshtarget.Config) { c.User = user }
}

// connect logs in to host until the spec ends.
func connect(ctx context.Context, host *sandbox.Host, changes ...func(*sshtarget.Config)) *sshtarget.Conn {
	GinkgoHelper()
	conn, err := sshtarget.Dial(ctx, targetOf(host), configFor(host, changes...))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	return conn
}

// newProxy returns a fault proxy for the spec, to pass to via.
func newProxy() *faultproxy.Proxy {
	proxy := faultproxy.New(nil)
	DeferCleanup(proxy.Close)
	return proxy
}

// inBackground runs fn, and delivers its error.
func inBackground(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}
