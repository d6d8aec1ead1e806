package bootstraptest_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"
	"testing/iotest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
)

func exitOf(err error) sshtarget.ExitError {
	GinkgoHelper()
	exit, ok := errors.AsType[*sshtarget.ExitError](err)
	Expect(ok).To(BeTrue(), "not an exit: %v", err)
	return *exit
}

// started runs cmd in the background, and returns once it has said "started".
func started(ctx context.Context, cmd *sshtarget.Cmd) (*gbytes.Buffer, <-chan error) {
	GinkgoHelper()
	out, result := gbytes.NewBuffer(), make(chan error, 1)
	cmd.Stdout = out
	go func() { result <- cmd.Run(ctx) }()
	Eventually(out).Should(gbytes.Say("started"))
	return out, result
}

func commandSpecs(host **sshtarget.Conn) {
	It("passes arguments as they are", func(ctx SpecContext) {
		Expect((*host).Command("printf", "[%s]", "a b", "", "'$x'\n").Output(ctx)).To(BeEquivalentTo("[a b][]['$x'\n]"))
	})

	It("gives a command its user, directory, environment and input", func(ctx SpecContext) {
		cmd := (*host).Sudo().Shell(showContext)
		cmd.Dir, cmd.Env, cmd.Stdin = "/etc", []string{"GREETING=hello"}, strings.NewReader("input")
		Expect(cmd.Output(ctx)).To(BeEquivalentTo("root /etc hello input\n"))
		Expect((*host).Shell(showContext).Output(ctx)).To(BeEquivalentTo("gardener /home/gardener  \n"))

		cmd.Dir = "/missing"
		Expect(cmd.Run(ctx)).To(MatchError(ContainSubstring("not started")))
	})

	It("reports the exit code and both streams", func(ctx SpecContext) {
		out, err := (*host).Shell(failLoudly).Output(ctx)
		Expect(string(out)).To(Equal("out\n"))
		Expect(exitOf(err)).To(Equal(sshtarget.ExitError{Code: 3, Stderr: []byte("err\n")}))
	})

	It("interrupts a cancelled command under sudo", func(specCtx SpecContext) {
		ctx, cancel := context.WithCancel(specCtx)
		cmd := (*host).Sudo().Shell(untilINT)
		cmd.Grace = time.Minute
		out, result := started(ctx, cmd)
		cancel()
		Eventually(result).Should(Receive(And(MatchError(context.Canceled), Not(MatchError(ContainSubstring("may still"))))))
		Expect(out).To(gbytes.Say("stopped"))
	})

	It("passes on signals", func(ctx SpecContext) {
		signals := make(chan ssh.Signal, 1)
		cmd := (*host).Shell(ignoreINT)
		cmd.Signals = signals
		_, result := started(ctx, cmd)
		signals <- ssh.SIGKILL
		Expect(exitOf(<-result)).To(And(HaveField("Code", 137), HaveField("Signal", "KILL")))
	})

	It("runs a job once, and keeps its output until it is removed", func(ctx SpecContext) {
		for range 2 {
			var out bytes.Buffer
			job, err := (*host).Shell(failLoudly).Detach(ctx, "once")
			Expect(err).NotTo(HaveOccurred())
			job.Stdout, job.Offset.Stdout = &out, 1
			Expect(exitOf(job.Wait(ctx))).To(Equal(sshtarget.ExitError{Code: 3, Stderr: []byte("err\n")}))
			Expect(out.String()).To(Equal("ut\n"))
		}
		Expect((*host).Job("once").Remove(ctx)).To(Succeed())
		Expect((*host).Job("once").Wait(ctx)).To(MatchError(fs.ErrNotExist))
	})

	It("keeps root's jobs apart", Label("root"), func(ctx SpecContext) {
		Expect((*host).Sudo().Shell(failLoudly).Detach(ctx, "roots")).Error().NotTo(HaveOccurred())
		Expect((*host).Job("roots").Status(ctx)).To(HaveField("State", sshtarget.JobMissing))
	})

	DescribeTable("stops a job",
		func(ctx SpecContext, name, script string, grace time.Duration, want sshtarget.JobStatus) {
			job, err := (*host).Shell(script).Detach(ctx, name)
			Expect(err).NotTo(HaveOccurred())
			follower, out, ended := (*host).Job(name), gbytes.NewBuffer(), make(chan error, 1)
			follower.Stdout, job.Grace = out, grace
			go func() { ended <- follower.Wait(ctx) }()
			Eventually(out).Should(gbytes.Say("started"))
			Expect(job.Remove(ctx)).To(MatchError(ContainSubstring("it is running")))

			Expect(job.Stop(ctx)).To(Succeed())
			Eventually(ended).Should(Receive(HaveOccurred()))
			Expect(job.Status(ctx)).To(Equal(want))
		},
		Entry("that obeys, with its exit code", "obeys", untilINT, time.Minute, sshtarget.JobStatus{State: sshtarget.JobExited, Code: 7}),
		Entry("that does not, and loses it", "resists", ignoreINT, time.Millisecond, sshtarget.JobStatus{State: sshtarget.JobLost}),
	)

	It("refuses a tunnel to a closed port", func(ctx SpecContext) {
		Expect((*host).DialContext(ctx, "tcp", "127.0.0.1:6443")).Error().To(MatchError(ContainSubstring("Connection refused")))
	})
}

func fileSpecs(host **sshtarget.Conn) {
	large := bytes.Repeat([]byte("0123456789"), 250_000)
	tree := func() fstest.MapFS {
		return fstest.MapFS{
			"a.yaml": {Data: []byte("a")}, "bin/run": {Data: []byte("#!"), Mode: 0o755}, "bin/large": {Data: large},
			"odd 'name'\n": {}, "empty": {Mode: fs.ModeDir}, "link": {Data: []byte("a.yaml"), Mode: fs.ModeSymlink},
		}
	}

	It("writes a file with its parents and mode, and keeps the old one if the source fails", func(ctx SpecContext) {
		Expect((*host).WriteFile(ctx, "new/dir/file", bytes.NewReader(large), 0o640)).To(Succeed())
		Expect((*host).WriteFile(ctx, "new/dir/file", iotest.TimeoutReader(bytes.NewReader(large)), 0o600)).To(MatchError(iotest.ErrTimeout))
		content, err := (*host).ReadFile(ctx, "/home/gardener/new/dir/file")
		Expect(bytes.Equal(content, large), err).To(BeTrue())
		Expect(fs.Stat((*host).FS(ctx, "new"), "dir/file")).To(HaveField("Mode()", fs.FileMode(0o640)))
		Eventually(fs.ReadDir).WithArguments((*host).FS(ctx, "new"), "dir").Should(HaveLen(1))
	})

	It("names what is wrong with a path", func(ctx SpecContext) {
		Expect((*host).ReadFile(ctx, "/etc/missing")).Error().To(MatchError(fs.ErrNotExist))
		Expect((*host).ReadFile(ctx, "/etc")).Error().To(MatchError(ContainSubstring("Is a directory")))
		Expect((*host).WriteFile(ctx, "/tmp", strings.NewReader(""), 0o600)).To(MatchError(ContainSubstring("not a regular file")))
		Expect(fs.Stat((*host).FS(ctx, "/etc"), "missing")).Error().To(MatchError(fs.ErrNotExist))
		Expect((*host).DownloadTree(ctx, "/missing", GinkgoT().TempDir(), sshtarget.DownloadOptions{})).NotTo(Succeed())
	})

	It("lets only root at root's files", Label("root"), func(ctx SpecContext) {
		user, root := *host, (*host).Sudo()
		Expect(user.WriteFile(ctx, "/etc/secret", strings.NewReader("s"), 0o600)).To(MatchError(fs.ErrPermission))
		Expect(user.WriteFile(ctx, "/etc/secret", strings.NewReader("s"), 0o600)).To(MatchError(sshtarget.ErrRemotePermission))
		Expect(user.WriteFile(ctx, "own", iotest.ErrReader(fs.ErrPermission), 0o600)).To(And(MatchError(fs.ErrPermission), Not(MatchError(sshtarget.ErrRemotePermission))))
		Expect(user.Sync(ctx, tree(), "/var/lib/tree", sshtarget.SyncOptions{})).Error().To(MatchError(fs.ErrPermission))
		Expect(user.Upload(ctx, "gift", strings.NewReader("s"), sshtarget.UploadOptions{Owner: "root"})).To(MatchError(fs.ErrPermission))

		Expect(root.WriteFile(ctx, "/etc/secret", strings.NewReader("s"), 0o600)).To(Succeed())
		Expect(user.ReadFile(ctx, "/etc/secret")).Error().To(MatchError(fs.ErrPermission))
		Expect(fs.ReadFile(user.FS(ctx, "/etc"), "secret")).Error().To(MatchError(fs.ErrPermission))
		Expect(fs.ReadFile(root.FS(ctx, "/etc"), "secret")).To(BeEquivalentTo("s"))

		Expect(root.WriteFile(ctx, "/tmp/roots", strings.NewReader("s"), 0o666)).To(Succeed())
		Expect(user.WriteFile(ctx, "/tmp/roots", strings.NewReader("u"), 0o666)).To(MatchError(fs.ErrPermission))
	})

	It("gives files away, and sees that they are", Label("root"), func(ctx SpecContext) {
		options := sshtarget.SyncOptions{Owner: "gardener", Group: "gardener"}
		Expect((*host).Sudo().Sync(ctx, tree(), "/var/lib/given", options)).To(HaveField("Written", 5))
		Expect((*host).Sudo().Sync(ctx, tree(), "/var/lib/given", options)).To(HaveField("Unchanged", 5))
		Expect((*host).ReadFile(ctx, "/var/lib/given/link")).To(BeEquivalentTo("a"))
	})

	It("syncs only what differs, and deletes what is surplus", func(ctx SpecContext) {
		source := tree()
		Expect((*host).Sync(ctx, source, "tree", sshtarget.SyncOptions{})).To(And(HaveField("Written", 5), HaveField("Bytes", BeEquivalentTo(len(large)+3))))
		Expect((*host).Sync(ctx, source, "tree", sshtarget.SyncOptions{})).To(And(HaveField("Written", 0), HaveField("Unchanged", 5)))

		source["a.yaml"].Data = []byte("b")
		delete(source, "bin/run")
		delete(source, "bin/large")
		Expect((*host).Sync(ctx, source, "tree", sshtarget.SyncOptions{Delete: true})).To(And(HaveField("Written", 1), HaveField("Unchanged", 2), HaveField("Deleted", 2)))
		Expect(fstest.TestFS((*host).FS(ctx, "tree"), "a.yaml", "link", "empty")).To(Succeed())
		Expect(fs.Stat((*host).FS(ctx, "tree"), "bin")).Error().To(MatchError(fs.ErrNotExist))
	})

	It("lets Syncs into one directory take turns", func(ctx SpecContext) {
		Expect((*host).Sync(ctx, tree(), "turns", sshtarget.SyncOptions{NoFlush: true})).Error().NotTo(HaveOccurred())
		names := []string{"a", "b", "c", "d"}
		results := make(chan error, len(names))
		for _, name := range names {
			go func() {
				_, err := (*host).Sync(ctx, fstest.MapFS{name: {}}, "turns", sshtarget.SyncOptions{Delete: true})
				results <- err
			}()
		}
		for range names {
			Expect(<-results).To(Succeed())
		}
		Expect(fs.ReadDir((*host).FS(ctx, "turns"), ".")).To(HaveLen(1))
	})

	It("downloads a tree", func(ctx SpecContext) {
		Expect((*host).Sync(ctx, tree(), "down", sshtarget.SyncOptions{})).Error().NotTo(HaveOccurred())
		dir := GinkgoT().TempDir()
		Expect((*host).DownloadTree(ctx, "down", dir, sshtarget.DownloadOptions{})).To(Succeed())
		Expect(os.Stat(filepath.Join(dir, "bin/run"))).To(And(HaveField("Mode()", fs.FileMode(0o700)), HaveField("Size()", BeEquivalentTo(2))))
		Expect(os.Readlink(filepath.Join(dir, "link"))).To(Equal("a.yaml"))
		Expect(filepath.Join(dir, "empty")).To(BeADirectory())
	})
}
