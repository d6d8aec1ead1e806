package sshtarget_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing/iotest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

func exitOf(err error) *sshtarget.ExitError {
	GinkgoHelper()
	exit, ok := errors.AsType[*sshtarget.ExitError](err)
	Expect(ok).To(BeTrue(), "not an ExitError: %v", err)
	return exit
}

func heapInUse() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

var _ = Describe("Cmd", Label("real", "namespaces"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		conn  *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host, proxy = startHost(ctx, sandbox.HostOptions{}), newProxy()
		conn = connect(ctx, host, via(proxy))
	})

	It("connects the three streams, Dir and Env", patience, func(ctx context.Context) {
		var stdout, stderr bytes.Buffer
		cmd := conn.Shell(`pwd; cat; printf %s "$A" >&2`)
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = "/etc", []string{"A=it's\n$x"}, strings.NewReader("input"), &stdout, &stderr
		Expect(cmd.Run(ctx)).To(Succeed())
		Expect(stdout.String()).To(Equal("/etc\ninput"))
		Expect(stderr.String()).To(Equal("it's\n$x"))
	})

	It("lets one writer take both outputs", patience, func(ctx context.Context) {
		var both bytes.Buffer
		cmd := conn.Shell(`head -c 500000 /dev/zero & head -c 500000 /dev/zero >&2; wait`)
		cmd.Stdout, cmd.Stderr = &both, &both
		Expect(cmd.Run(ctx)).To(Succeed())
		Expect(both.Len()).To(Equal(1000000))
	})

	DescribeTable("reports how a command failed", func(ctx context.Context, script string, want sshtarget.ExitError, text string) {
		for _, conn := range []*sshtarget.Conn{conn, conn.Sudo()} {
			err := conn.Shell(script).Run(ctx)
			Expect(*exitOf(err)).To(Equal(want))
			Expect(err).To(MatchError("run a shell script on host: " + text))
		}
	},
		Entry("by exit code", patience, `printf 'a\nb\033\n' >&2; exit 3`, sshtarget.ExitError{Code: 3, Stderr: []byte("a\nb\x1b\n")}, "exit status 3: a; b "),
		Entry("by signal", patience, `kill -KILL $$`, sshtarget.ExitError{Code: 137, Signal: "KILL"}, "ended by signal KILL"),
		Entry("by a signal that SSH has no name for", patience, `kill -VTALRM $$`,
			sshtarget.ExitError{Code: 255, Signal: "SIG@openssh.com"}, "ended by signal SIG@openssh.com"),
	)

	It("gives 127 for a missing program, also one that looks like an option", patience, func(ctx context.Context) {
		Expect(exitOf(conn.Command("no-such-program").Run(ctx)).Code).To(Equal(127))
		Expect(exitOf(conn.Command("-c", "true").Run(ctx)).Code).To(Equal(127))
	})

	DescribeTable("refuses bad input, and runs nothing", func(ctx context.Context, change func(*sshtarget.Cmd), text string) {
		cmd := conn.Command("touch", home+"/ran")
		change(cmd)
		_, err := cmd.Output(ctx)
		Expect(err).To(MatchError(ContainSubstring(text)))
		Expect(err.Error()).NotTo(ContainSubstring("s3cret"))
		Expect(inspect(ctx, host, "ls")).To(BeEmpty())
	},
		Entry("a missing Dir", patience, func(c *sshtarget.Cmd) { c.Dir = "nowhere" }, "nowhere"),
		Entry("a NUL in Dir", patience, func(c *sshtarget.Cmd) { c.Dir = "\x00" }, "NUL"),
		Entry("Env without a name", patience, func(c *sshtarget.Cmd) { c.Env = []string{"A=1", "s3cret"} }, "Env[1] is not NAME=value"),
		Entry("Env with a bad name", patience, func(c *sshtarget.Cmd) { c.Env = []string{"a;b=s3cret"} }, "Env[0] is not NAME=value"),
		Entry("a NUL in Env", patience, func(c *sshtarget.Cmd) { c.Env = []string{"A=s3cret\x00"} }, "NUL"),
		Entry("Stdout beside Output", patience, func(c *sshtarget.Cmd) { c.Stdout = io.Discard }, "call Run"),
	)

	It("keeps Env out of the process list and out of errors", patience, func(ctx context.Context) {
		for _, conn := range []*sshtarget.Conn{conn, conn.Sudo()} {
			cmd := conn.Shell(`cat /proc/[0-9]*/cmdline; echo "bad token $TOKEN, level $LEVEL" >&2; exit 1`)
			cmd.Env = []string{"TOKEN=s3cret\nsecond-line", "LEVEL=info"}
			out, err := cmd.Output(ctx)
			Expect(string(out)).To(And(ContainSubstring("cmdline"), Not(ContainSubstring("s3cret"))))
			Expect(string(exitOf(err).Stderr)).To(Equal("bad token ***\n***, level info\n"))
		}
	})

	It("passes more arguments than fit into a request", patience, func(ctx context.Context) {
		long := strings.Repeat("'x", 50000)
		cmd := conn.Sudo().Command("sh", "-c", `printf %s "$0$1"; cat`, long, long)
		cmd.Stdin = strings.NewReader("input")
		Expect(cmd.Output(ctx)).To(BeEquivalentTo(long + long + "input"))
	})

	It("runs a script as long as Linux takes an argument, and says why not a longer one", patience, func(ctx context.Context) {
		longest := 32*os.Getpagesize() - 1
		Expect(conn.Shell(strings.Repeat("#", longest)).Run(ctx)).To(Succeed())
		Expect(conn.Shell(strings.Repeat("#", longest+1)).Run(ctx)).To(MatchError(ContainSubstring("Argument list too long")))
	})

	It("returns the exit code when a daemon keeps stdout open", patience, func(ctx context.Context) {
		cmd := conn.Shell(`echo started; sleep 600 & exit 4`)
		cmd.WaitDelay = 100 * time.Millisecond
		out, err := cmd.Output(ctx)
		Expect(exitOf(err).Code).To(Equal(4))
		Expect(string(out)).To(Equal("started\n"))
		Expect(commandLines(ctx, host)()).To(ContainElement("sleep 600"))
	})

	It("returns when the command does, though Stdin never ends", patience, func(ctx context.Context) {
		cmd := conn.Command("echo", "done")
		cmd.Stdin = stalled()
		Expect(cmd.Output(ctx)).To(BeEquivalentTo("done\n"))
	})

	It("does not pass a failing Stdin off as complete", patience, func(ctx context.Context) {
		broken := errors.New("broken source")
		cmd := conn.Shell(`cat >/dev/null && touch complete`)
		cmd.Stdin = io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))
		Expect(cmd.Run(ctx)).To(MatchError(broken))
		Expect(inspect(ctx, host, "ls")).To(BeEmpty())
	})

	It("reports a failing Stdout, and ends the command", patience, func(ctx context.Context) {
		full := errors.New("full")
		for _, name := range []string{"yes", "echo"} {
			cmd := conn.Command(name, "on")
			cmd.Stdout = writerFunc(func([]byte) (int, error) { return 0, full })
			Expect(cmd.Run(ctx)).To(MatchError(full))
		}
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement("yes on"))
	})

	It("streams 100 MiB on one line and a flood on stderr in bounded memory", patience, func(ctx context.Context) {
		before, peak, total := heapInUse(), uint64(0), 0
		cmd := conn.Shell(`head -c 52428800 /dev/zero >&2; head -c 104857600 /dev/zero; exit 1`)
		cmd.Stdout = writerFunc(func(p []byte) (int, error) {
			if total>>24 != (total+len(p))>>24 {
				peak = max(peak, heapInUse())
			}
			total += len(p)
			return len(p), nil
		})
		Expect(exitOf(cmd.Run(ctx)).Stderr).To(HaveLen(32 << 10))
		Expect(total).To(Equal(100 << 20))
		Expect(peak).To(BeNumerically("<", before+32<<20))
	})

	It("ends an endless Output, and names the streaming call", patience, func(ctx context.Context) {
		_, err := conn.Command("cat", "/dev/zero").Output(ctx)
		Expect(err).To(And(MatchError(sshtarget.ErrTooLarge), MatchError(ContainSubstring("set Cmd.Stdout and call Run"))))
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement("cat /dev/zero"))
	})

	It("delivers everything to a Stdout that is slower than WaitDelay", patience, func(ctx context.Context) {
		total := 0
		cmd := conn.Command("head", "-c", "200000", "/dev/zero")
		cmd.WaitDelay = time.Millisecond
		cmd.Stdout = writerFunc(func(p []byte) (int, error) {
			time.Sleep(30 * time.Millisecond)
			total += len(p)
			return len(p), nil
		})
		Expect(cmd.Run(ctx)).To(Succeed())
		Expect(total).To(Equal(200000))
	})

	// The exit status overtakes the output that waits in the machine's pipe.
	lateOutput := func(onStarted func()) (*sshtarget.Cmd, *bytes.Buffer) {
		var out bytes.Buffer
		cmd := conn.Shell(`(sleep 0.3; echo started; sleep 0.2; echo late) & exit 0`)
		cmd.WaitDelay = time.Second
		cmd.Stdout = writerFunc(func(p []byte) (int, error) {
			if out.Len() == 0 {
				onStarted()
			}
			return out.Write(p)
		})
		return cmd, &out
	}

	It("does not take a stalled link for silence after the exit", patience, func(ctx context.Context) {
		cmd, out := lateOutput(func() {
			proxy.Silence()
			time.AfterFunc(3*time.Second, proxy.Resume)
		})
		Expect(cmd.Run(ctx)).To(Succeed())
		Expect(out.String()).To(Equal("started\nlate\n"))
	})

	It("does not take a cut after the exit for the end of the output", patience, func(ctx context.Context) {
		cmd, _ := lateOutput(proxy.Cut)
		Expect(cmd.Run(ctx)).To(MatchError(sshtarget.ErrConnectionLost))
	})

	It("never repeats a command whose link dropped, and redials for the next", patience, func(ctx context.Context) {
		cmd := conn.Shell(`echo run >>runs; echo started; sleep 600`)
		cmd.Stdout = writerFunc(func(p []byte) (int, error) { proxy.Cut(); return len(p), nil })
		Expect(cmd.Run(ctx)).To(MatchError(sshtarget.ErrConnectionLost))
		Expect(conn.Command("cat", "runs").Output(ctx)).To(BeEquivalentTo("run\n"))
	})

	It("redials at once for a link that had dropped unnoticed", patience, func(ctx context.Context) {
		proxy.CutAfter(faultproxy.Up, 1)
		Expect(conn.Command("echo", "again").Output(ctx)).To(BeEquivalentTo("again\n"))
		Expect(proxy.Connections()).To(Equal(2))
	})

	DescribeTable("gives up on a link that falls silent", func(ctx context.Context, operate func(context.Context, *sshtarget.Conn) error) {
		Expect(operate(ctx, connect(ctx, host, via(proxy), keepAlive(500*time.Millisecond)))).To(MatchError(sshtarget.ErrConnectionLost))
	},
		Entry("while opening a session", patience, func(ctx context.Context, conn *sshtarget.Conn) error {
			proxy.Silence()
			return conn.Command("true").Run(ctx)
		}),
		Entry("while opening a later one, which takes another path", patience, func(ctx context.Context, conn *sshtarget.Conn) error {
			Expect(conn.Command("true").Run(ctx)).To(Succeed())
			proxy.Silence()
			return conn.Command("true").Run(ctx)
		}),
		Entry("in a command", patience, func(ctx context.Context, conn *sshtarget.Conn) error {
			cmd := conn.Shell("echo started; sleep 600")
			cmd.Stdout = writerFunc(func(p []byte) (int, error) { proxy.Silence(); return len(p), nil })
			return cmd.Run(ctx)
		}),
		Entry("in a transfer", patience, func(ctx context.Context, conn *sshtarget.Conn) error {
			return conn.Upload(ctx, "f", bytes.NewReader(noise(1, 12<<20)), sshtarget.UploadOptions{Progress: func(_, _ int64) { proxy.Silence() }})
		}),
	)

	It("ends with net.ErrClosed when the Conn is closed", patience, func(ctx context.Context) {
		cmd := conn.Shell("echo started; sleep 600")
		cmd.Stdout = writerFunc(func(p []byte) (int, error) { return len(p), conn.Close() })
		Expect(cmd.Run(ctx)).To(MatchError(net.ErrClosed))
		Expect(cmd.Run(ctx)).To(MatchError(net.ErrClosed))
	})
})
