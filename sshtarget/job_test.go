package sshtarget_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// gated prints, and waits for the file "go" before it prints more and fails.
const gated = `echo run >>runs; echo before; echo warning >&2; until [ -e go ]; do sleep 0.05; done; echo after; echo why >&2; exit 7`

// TestJobClient is the client that a spec starts and kills.
func TestJobClient(t *testing.T) {
	addr := os.Getenv("JOB_CLIENT_ADDR")
	if addr == "" {
		return
	}
	g := NewWithT(t)
	signer, err := sshtarget.ParseKey([]byte(os.Getenv("JOB_CLIENT_KEY")), nil)
	g.Expect(err).NotTo(HaveOccurred())
	conn, err := sshtarget.Dial(t.Context(), sshtarget.Target{Name: "host", Addrs: []string{addr}},
		sshtarget.Config{User: "gardener", Signers: []ssh.Signer{signer}, HostKeys: sshtarget.KnownHostsFile(t.TempDir() + "/known_hosts")})
	g.Expect(err).NotTo(HaveOccurred())
	cmd := conn.Sudo().Shell(gated)
	cmd.Stdout = os.Stdout
	job, err := cmd.Detach(t.Context(), "init")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(job.Wait(t.Context())).To(Succeed())
}

var _ = Describe("Job", Label("real", "namespaces"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		root  *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host, proxy = startHost(ctx, sandbox.HostOptions{}), newProxy()
		root = connect(ctx, host, via(proxy)).Sudo()
	})
	detach := func(ctx context.Context, script string) (*sshtarget.Job, *gbytes.Buffer) {
		GinkgoHelper()
		out, cmd := gbytes.NewBuffer(), root.Shell(script)
		cmd.Stdout = out
		job, err := cmd.Detach(ctx, "init")
		Expect(err).NotTo(HaveOccurred())
		return job, out
	}

	It("outlives a killed client; a new one gets all output once, and the exit code", patience, func(ctx context.Context) {
		client := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestJobClient$")
		client.Env = append(os.Environ(), "JOB_CLIENT_ADDR="+host.Addr(), "JOB_CLIENT_KEY="+string(host.PrivateKey))
		printed, err := client.StdoutPipe()
		Expect(err).NotTo(HaveOccurred())
		Expect(client.Start()).To(Succeed())
		Expect(bufio.NewReader(printed).ReadString('\n')).To(Equal("before\n"))
		Expect(client.Process.Kill()).To(Succeed())
		Expect(client.Wait()).To(MatchError("signal: killed"))

		Expect(root.Job("init").Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobRunning}))
		job, out := detach(ctx, gated)
		inspect(ctx, host, "touch go")
		Expect(*exitOf(job.Wait(ctx))).To(Equal(sshtarget.ExitError{Code: 7, Stderr: []byte("warning\nwhy\n")}))
		Expect(string(out.Contents())).To(Equal("before\nafter\n"))
		Expect(host.ReadFile(home + "/runs")).To(BeEquivalentTo("run\n"))
	})

	It("follows across cuts without a gap or a repeat", patience, func(ctx context.Context) {
		job, _ := detach(ctx, `seq 1500000`)
		var out, want bytes.Buffer
		for i := range 1500000 {
			fmt.Fprintln(&want, i+1)
		}
		job.Stdout = writerFunc(func(p []byte) (int, error) {
			if out.Len()/(3<<20) != (out.Len()+len(p))/(3<<20) {
				proxy.Cut()
			}
			return out.Write(p)
		})
		Expect(job.Wait(ctx)).To(Succeed())
		Expect(bytes.Equal(out.Bytes(), want.Bytes())).To(BeTrue())
		Expect(proxy.Connections()).To(BeNumerically(">", 2))
	})

	It("is followed past a ChannelTimeout that closes the silent session", patience, func(ctx context.Context) {
		root = connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"ChannelTimeout session*=2s"}})).Sudo()
		job, out := detach(ctx, `echo before; sleep 4; echo after; exit 7`)
		Expect(exitOf(job.Wait(ctx)).Code).To(Equal(7))
		Expect(string(out.Contents())).To(Equal("before\nafter\n"))
	})

	It("goes on when the wait is cancelled, and is followed from where that stopped", patience, func(ctx context.Context) {
		job, out := detach(ctx, gated)
		waiting, cancel := context.WithCancel(ctx)
		result := inBackground(func() error { return job.Wait(waiting) })
		Eventually(out).Should(gbytes.Say("before\n"))
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		Expect(job.Offset.Stdout).To(BeEquivalentTo(7))

		inspect(ctx, host, "touch go")
		var rest strings.Builder
		later := connect(ctx, host).Sudo().Job("init")
		later.Stdout, later.Offset = &rest, job.Offset
		Expect(exitOf(later.Wait(ctx)).Code).To(Equal(7))
		Expect(rest.String()).To(Equal("after\n"))
	})

	It("runs once when many start it at once, and again after Remove", patience, func(ctx context.Context) {
		var starters sync.WaitGroup
		for range 8 {
			starters.Go(func() {
				defer GinkgoRecover()
				job, _ := detach(ctx, "echo run >>runs")
				Expect(job.Wait(ctx)).To(Succeed())
			})
		}
		starters.Wait()
		Expect(root.Job("init").Remove(ctx)).To(Succeed())
		Expect(root.Job("init").Wait(ctx)).To(MatchError(fs.ErrNotExist))
		job, _ := detach(ctx, "echo again >>runs")
		Expect(job.Wait(ctx)).To(Succeed())
		Expect(host.ReadFile(home + "/runs")).To(BeEquivalentTo("run\nagain\n"))
	})

	It("takes Dir and Env, stores no Env and keeps its files private", patience, func(ctx context.Context) {
		cmd := root.Command("/bin/sh", "-c", `echo "$PWD $PATH ${#TOKEN}"`)
		var out strings.Builder
		cmd.Dir, cmd.Env, cmd.Stdout = "/etc", []string{"PATH=/nowhere", "TOKEN=s3cret"}, &out
		job, err := cmd.Detach(ctx, "env")
		Expect(err).NotTo(HaveOccurred())
		Expect(job.Wait(ctx)).To(Succeed())
		Expect(out.String()).To(Equal("/etc /nowhere 6\n"))
		Expect(inspect(ctx, host, "cd /var/lib/gardenboot/jobs/v1/env; stat -c %a .; ls; ! grep -r s3cret .")).To(Equal("700\nexit\nprocess\nstderr\nstdout\n"))
	})

	It("passes signals on, and is stopped by INT", patience, func(ctx context.Context) {
		job, out := detach(ctx, `trap 'echo usr1' USR1; trap 'exit 3' INT; echo started; while :; do sleep 0.05; done`)
		signals := make(chan ssh.Signal)
		job.Signals, job.Grace = signals, time.Minute
		result := inBackground(func() error { return job.Wait(ctx) })
		Eventually(out).Should(gbytes.Say("started\n"))
		signals <- ssh.SIGUSR1
		Eventually(out).Should(gbytes.Say("usr1\n"))
		other := connect(ctx, host).Sudo().Job("init")
		other.Grace = time.Minute
		Expect(other.Remove(ctx)).To(MatchError(ContainSubstring("it is running")))
		Expect(other.Stop(ctx)).To(Succeed())
		Expect(exitOf(<-result).Code).To(Equal(3))
	})

	DescribeTable("opens the stored format 1", func(ctx context.Context, sample string, want sshtarget.JobStatus, end OmegaMatcher) {
		for dir, conn := range map[string]*sshtarget.Conn{"/var/lib": root, home + "/.local/state": connect(ctx, host)} {
			Expect(conn.Sync(ctx, os.DirFS("testdata/jobs/v1"), dir+"/gardenboot/jobs/v1", sshtarget.SyncOptions{})).Error().NotTo(HaveOccurred())
			var out strings.Builder
			job := conn.Job(sample)
			job.Stdout = &out
			Expect(job.Status(ctx)).To(Equal(want), dir)
			Expect(job.Wait(ctx)).To(end, dir)
			Expect(out.String()).To(Equal("hello\n"), dir)
			Expect(job.Remove(ctx)).To(Succeed())
		}
	},
		Entry("of a job that failed", patience, "failed", sshtarget.JobStatus{State: sshtarget.JobExited, Code: 7},
			MatchError(`wait for job "failed" on host: exit status 7: why`)),
		Entry("of one that a restart ended", patience, "restarted", sshtarget.JobStatus{State: sshtarget.JobLost}, MatchError(sshtarget.ErrJobLost)),
	)

	DescribeTable("is lost if a power cut has emptied", func(ctx context.Context, damage string) {
		job, _ := detach(ctx, "true")
		Expect(job.Wait(ctx)).To(Succeed())
		inspect(ctx, host, "cd /var/lib/gardenboot/jobs/v1/init && "+damage)
		Expect(job.Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobLost}))
		Expect(job.Wait(ctx)).To(MatchError(sshtarget.ErrJobLost))
	},
		Entry("its exit code", patience, "echo old-boot 1 1 >process && true >exit"),
		Entry("all its files", patience, "true >process >exit"),
	)

	DescribeTable("is removed although its files are damaged", func(ctx context.Context, exit string) {
		job, _ := detach(ctx, "true")
		Expect(job.Wait(ctx)).To(Succeed())
		inspect(ctx, host, `printf "$1" >/var/lib/gardenboot/jobs/v1/init/exit`, exit)
		Expect(job.Remove(ctx)).To(Succeed())
		Expect(job.Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobMissing}))
	},
		Entry("by a power cut", patience, ""),
		Entry("by an edit", patience, `oops\n`),
	)

	It("refuses a name that is no plain word", patience, func(ctx context.Context) {
		for _, name := range []string{"", "..", "a/b", "a b", strings.Repeat("a", 101)} {
			Expect(root.Command("true").Detach(ctx, name)).Error().To(MatchError(ContainSubstring("a name has")))
		}
	})
})
