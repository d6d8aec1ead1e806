package sshtarget_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// expectTransfersWork sends and fetches more than any pipe, window or command holds.
func expectTransfersWork(ctx context.Context, conn *sshtarget.Conn) {
	GinkgoHelper()
	for _, size := range []int{0, 1, 70000, 5<<20 + 3} {
		data := noise(1, size)
		isData := WithTransform(func(got []byte) bool { return bytes.Equal(got, data) }, BeTrue())
		Expect(conn.WriteFile(ctx, "f", bytes.NewReader(data), 0o600)).To(Succeed())
		Expect(conn.ReadFile(ctx, "f")).To(isData)
		Expect(fs.ReadFile(conn.FS(ctx, "."), "f")).To(isData)
	}
	Expect(conn.ReadFile(ctx, "missing")).Error().To(MatchError(fs.ErrNotExist))
	Expect(conn.WriteFile(ctx, "f/below", bytes.NewReader(noise(1, 5<<20)), 0o600)).To(MatchError(ContainSubstring("mkdir")))

	tree := fstest.MapFS{"large": {Data: noise(2, 3<<20), Mode: 0o644}, "link": symlinkTo("large")}
	for i := range 600 {
		tree[fmt.Sprint(strings.Repeat("n", 200), i)] = &fstest.MapFile{Data: noise(byte(i), 1000), Mode: 0o644}
	}
	o, local := sshtarget.SyncOptions{Delete: true, PreserveMode: true}, GinkgoT().TempDir()
	Expect(conn.Sync(ctx, tree, "d", o)).To(HaveField("Written", len(tree)))
	Expect(conn.Sync(ctx, tree, "d", o)).To(Equal(sshtarget.SyncReport{Unchanged: len(tree)}))
	Expect(conn.DownloadTree(ctx, "d", local, sshtarget.DownloadOptions{})).To(Succeed())
	Expect(describeTree(os.DirFS(local))).To(Equal(describeTree(tree)))
}

var _ = Describe("Transfers", Label("real", "namespaces"), func() {
	DescribeTable("work when sudoers has", Label("root"), func(ctx context.Context, defaults string) {
		host := startHost(ctx, sandbox.HostOptions{Sudoers: "Defaults " + defaults + "\ngardener ALL=(ALL) NOPASSWD:ALL"})
		root := connect(ctx, host).Sudo()
		expectTransfersWork(ctx, root)
		Expect(inspect(ctx, host, "ls /var/log/sudo-io")).NotTo(BeEmpty())

		// A slow client still has output waiting in sudo when the machine is done.
		slow := func(int64, int64) { time.Sleep(100 * time.Millisecond) }
		Expect(root.DownloadTree(ctx, "d", GinkgoT().TempDir(), sshtarget.DownloadOptions{
			Filter: func(name string, _ fs.DirEntry) bool { return name == "large" }, Progress: slow,
		})).To(Succeed())
		var length int
		Expect(root.Download(ctx, "f", writerFunc(func(p []byte) (int, error) {
			time.Sleep(2 * time.Millisecond)
			length += len(p)
			return len(p), nil
		}))).To(Succeed())
		Expect(length).To(Equal(5<<20 + 3))

		for range 5 {
			var stderr bytes.Buffer
			cmd := root.Shell("head -c 300000 f >&2 & head -c 300000 f; wait")
			cmd.Stderr = &stderr
			stdout, err := cmd.Output(ctx)
			Expect(err).NotTo(HaveOccurred())
			Expect([]int{len(stdout), stderr.Len()}).To(HaveEach(300000))
		}
		Expect(*exitOf(root.Shell("kill -KILL $$").Run(ctx))).To(Equal(sshtarget.ExitError{Code: 137, Signal: "KILL"}))
		Expect(root.Shell("sleep 600 & echo started$_mark").Output(ctx)).To(BeEquivalentTo("started\n"))

		writing, cancel := context.WithCancel(ctx)
		source := stalled()
		result := inBackground(func() error { return root.WriteFile(writing, "f", source, 0o600) })
		Eventually(stagesOn(ctx, host)).ShouldNot(BeEmpty())
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		Eventually(stagesOn(ctx, host)).Should(BeEmpty())
	},
		Entry("log_output and use_pty", patience, "log_output, use_pty"),
		Entry("log_output alone", patience, "log_output, !use_pty, !compress_io"),
		Entry("log_input too", patience, "log_input, log_output, use_pty, !compress_io"),
	)

	DescribeTable("give the same modes under the umask", Label("root"), func(ctx context.Context, umask string) {
		host := startHost(ctx, sandbox.HostOptions{Sudoers: "Defaults umask_override, umask=" + umask + "\ngardener ALL=(ALL) NOPASSWD:ALL"})
		inspect(ctx, host, `echo "umask $1" >.bashrc`, umask)
		user := connect(ctx, host)
		for dir, conn := range map[string]*sshtarget.Conn{"user": user, "root": user.Sudo()} {
			Expect(conn.Shell("umask").Output(ctx)).To(BeEquivalentTo(umask + "\n"))
			Expect(conn.WriteFile(ctx, dir+"/a/f", strings.NewReader("1"), 0o644)).To(Succeed())
			tree := fstest.MapFS{"sub/small": textFile("1"), "large": {Data: noise(1, 1<<20)}}
			Expect(conn.Sync(ctx, tree, dir+"/b/d", sshtarget.SyncOptions{Mode: 0o644, DirMode: 0o751})).To(HaveField("Written", 2))
			Expect(strings.Fields(inspect(ctx, host, `find "$1" -printf '%P:%m\n'`, dir))).
				To(ConsistOf(":755", "a:755", "a/f:644", "b:755", "b/d:751", "b/d/large:644", "b/d/sub:751", "b/d/sub/small:644"))
		}
	},
		Entry("000", patience, "0000"), Entry("027", patience, "0027"), Entry("077", patience, "0077"),
	)

	It("refuse relative paths when the login's home is missing", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		user := connect(ctx, host)
		inspect(ctx, host, "echo kept >/srv/f; rm -r "+home)
		refused := MatchError(ContainSubstring("home is missing"))
		for _, conn := range []*sshtarget.Conn{user, user.Sudo()} {
			Expect(conn.WriteFile(ctx, "srv/f", strings.NewReader("new"), 0o644)).To(refused)
			Expect(conn.Sync(ctx, fstest.MapFS{}, "srv", sshtarget.SyncOptions{Delete: true})).Error().To(refused)
			Expect(conn.ReadFile(ctx, "srv/f")).Error().To(refused)
			Expect(conn.DownloadTree(ctx, "srv", GinkgoT().TempDir(), sshtarget.DownloadOptions{})).To(refused)
			Expect(fs.ReadFile(conn.FS(ctx, ""), "srv/f")).Error().To(refused)
			cmd := conn.Command("true")
			cmd.Dir = "srv"
			Expect(cmd.Run(ctx)).To(refused)

			Expect(conn.ReadFile(ctx, "/srv/f")).To(BeEquivalentTo("kept\n"))
			Expect(fs.ReadFile(conn.FS(ctx, "/srv"), "f")).To(BeEquivalentTo("kept\n"))
			Expect(conn.WriteFile(ctx, "/tmp/f", strings.NewReader("new"), 0o644)).To(Succeed())
		}
	})
})

var _ = DescribeTableSubtree("Dropbear", Label("real", "namespaces", "root"), func(sudo bool) {
	var (
		host *sandbox.Host
		conn *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host = startHost(ctx, sandbox.HostOptions{Dropbear: true})
		conn = connect(ctx, host)
		DeferCleanup(func() { GinkgoWriter.Println(host.Log()) })
		Expect(host.Log()).To(ContainSubstring("Pubkey auth succeeded"), "that is not dropbear's log")
		if sudo {
			conn = conn.Sudo()
		}
	})

	It("carries each kind of session", patience, func(ctx context.Context) {
		expectEverythingWorks(ctx, conn, "dir")
		expectTransfersWork(ctx, conn)

		tunnel, err := conn.DialContext(ctx, "tcp", "127.0.0.1:22")
		Expect(err).NotTo(HaveOccurred())
		defer tunnel.Close()
		Expect(bufio.NewReader(tunnel).ReadString('\n')).To(HavePrefix("SSH-2.0-dropbear"))
	})

	It("runs commands of any length", patience, func(ctx context.Context) {
		for _, size := range []int{6000, 7000, 8000, 9000, 30000, 100000} {
			word := strings.Repeat("x", size)
			cmd := conn.Command("sh", "-c", `echo "$0"; cat`, word)
			cmd.Stdin = strings.NewReader("input")
			Expect(cmd.Output(ctx)).To(BeEquivalentTo(word + "\ninput"))
			job, err := conn.Command("true", word).Detach(ctx, fmt.Sprint("job-", size))
			Expect(err).NotTo(HaveOccurred())
			Expect(job.Wait(ctx)).To(Succeed())
		}
	})

	It("keeps streams whole", patience, func(ctx context.Context) {
		data := noise(3, 3<<20)
		for range 3 {
			var stdout, stderr bytes.Buffer
			cmd := conn.Shell("cat >copy; cat copy >&2; cat copy; exit 3")
			cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(data), &stdout, &stderr
			Expect(exitOf(cmd.Run(ctx)).Code).To(Equal(3))
			Expect(bytes.Equal(stdout.Bytes(), data) && bytes.Equal(stderr.Bytes(), data)).To(BeTrue())

			cmd = conn.Command("head", "-c", "1")
			cmd.Stdin = bytes.NewReader(data)
			Expect(cmd.Output(ctx)).To(Equal(data[:1]))
		}
		Expect(exitOf(conn.Shell("exec >&- 2>&-; sleep 0.1; exit 4").Run(ctx)).Code).To(Equal(4))
		Expect(exitOf(conn.Shell("kill -TERM $$").Run(ctx)).Code).To(Equal(143))

		cmd := conn.Shell("sleep 600 & echo started")
		cmd.WaitDelay = 100 * time.Millisecond
		Expect(cmd.Output(ctx)).To(BeEquivalentTo("started\n"))
	})

	It("runs many commands at once", patience, func(ctx context.Context) {
		var results []<-chan error
		for range 30 {
			results = append(results, inBackground(func() error { return conn.Command("seq", "20000").Run(ctx) }))
		}
		for _, result := range results {
			Expect(<-result).To(Succeed())
		}
	})

	It("cancels a command and a write", patience, func(ctx context.Context) {
		running, cancel := context.WithCancel(ctx)
		command := inBackground(func() error { return conn.Command("sleep", "601").Run(running) })
		source := stalled()
		write := inBackground(func() error { return conn.WriteFile(running, "f", source, 0o600) })
		Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 601"))
		Eventually(stagesOn(ctx, host)).ShouldNot(BeEmpty())
		cancel()
		Eventually(command).Should(Receive(MatchError(context.Canceled)))
		Eventually(write).Should(Receive(MatchError(context.Canceled)))
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement("sleep 601"))
		Eventually(stagesOn(ctx, host)).Should(BeEmpty())
	})
},
	Entry("as the login", false), Entry("under sudo", true),
)
