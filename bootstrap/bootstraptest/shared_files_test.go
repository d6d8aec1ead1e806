package bootstraptest_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"
	"testing/iotest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
)

func fileSpecs(m *machine) {
	large := bytes.Repeat([]byte("0123456789"), 250_000)
	tree := func() fstest.MapFS {
		return fstest.MapFS{
			"a.yaml": {Data: []byte("a")}, "bin/run": {Data: []byte("#!"), Mode: 0o755}, "bin/large": {Data: large},
			"odd 'name'\n": {}, "empty": {Mode: fs.ModeDir}, "link": {Data: []byte("a.yaml"), Mode: fs.ModeSymlink},
		}
	}

	It("writes a file with its parents and mode, and keeps the old one if the source fails", func(ctx SpecContext) {
		Expect(m.user.WriteFile(ctx, "new/dir/file", bytes.NewReader(large), 0o640)).To(Succeed())
		Expect(m.user.WriteFile(ctx, "new/dir/file", iotest.TimeoutReader(bytes.NewReader(large)), 0o600)).To(MatchError(iotest.ErrTimeout))
		content, err := m.user.ReadFile(ctx, "/home/gardener/new/dir/file")
		Expect(bytes.Equal(content, large), err).To(BeTrue())
		Expect(fs.Stat(m.user.FS(ctx, "new"), "dir/file")).To(HaveField("Mode()", fs.FileMode(0o640)))
		Eventually(fs.ReadDir).WithArguments(m.user.FS(ctx, "new"), "dir").Should(HaveLen(1))
	})

	It("writes lengths around the sizes of blocks, and runs none of the content", func(ctx SpecContext) {
		const line = "echo >>/tmp/content-ran\n"
		for i, length := range []int{0, 1, 511, 4097, 1<<16 - 1, 1 << 16, 100_001, 1<<20 + 1, 2<<20 + 1<<16} {
			host, content := m.both()[i%2], bytes.Repeat([]byte(line), length/len(line)+1)[:length]
			for _, source := range []io.Reader{bytes.NewReader(content), iotest.HalfReader(bytes.NewReader(content))} {
				Expect(host.WriteFile(ctx, fmt.Sprint("/tmp/length", i), source, 0o600)).To(Succeed(), "%d bytes", length)
				written, err := host.ReadFile(ctx, fmt.Sprint("/tmp/length", i))
				Expect(bytes.Equal(written, content), err).To(BeTrue(), "%d of %d bytes", len(written), length)
			}
		}
		Expect(m.root.ReadFile(ctx, "/tmp/content-ran")).Error().To(MatchError(fs.ErrNotExist))
	})

	It("takes names that programs quote, or could take for options or patterns", func(ctx SpecContext) {
		source := fstest.MapFS{}
		for _, name := range []string{"-rf", "-", "a b", " a", `back\slash`, "line\nbreak", "tab\t", "*", "$HOME", "grüß", "%s", "a=b", strings.Repeat("long", 60)} {
			source[name] = &fstest.MapFile{Data: []byte(name)}
			source["dir/"+name+"/"+name] = source[name]
			Expect(m.user.WriteFile(ctx, "written/"+name, strings.NewReader(name), 0o600)).To(Succeed())
			Expect(m.user.ReadFile(ctx, "written/"+name)).To(BeEquivalentTo(name))
		}
		for _, field := range []string{"Written", "Unchanged"} {
			Expect(m.user.Sync(ctx, source, "names", sshtarget.SyncOptions{Delete: true})).To(And(HaveField(field, len(source)), HaveField("Deleted", 0)))
		}
		dir := GinkgoT().TempDir()
		Expect(m.user.DownloadTree(ctx, "names", dir, sshtarget.DownloadOptions{})).To(Succeed())
		for name, file := range source {
			Expect(os.ReadFile(filepath.Join(dir, name))).To(Equal(file.Data))
		}
		Expect(m.user.Sync(ctx, fstest.MapFS{"last": {}}, "names", sshtarget.SyncOptions{Delete: true})).Error().NotTo(HaveOccurred())
		Expect(fs.ReadDir(m.user.FS(ctx, "names"), ".")).To(HaveLen(1))
	})

	It("syncs a change of mode, of a link's target, and of one byte in a large file", func(ctx SpecContext) {
		source := tree()
		Expect(m.user.Sync(ctx, source, "changes", sshtarget.SyncOptions{})).Error().NotTo(HaveOccurred())
		source["a.yaml"].Mode, source["link"].Data, source["bin/large"].Data = 0o755, []byte("bin/large"), append([]byte("x"), large[1:]...)
		Expect(m.user.Sync(ctx, source, "changes", sshtarget.SyncOptions{})).To(HaveField("Unchanged", 2))
		Expect(m.user.Sync(ctx, source, "changes", sshtarget.SyncOptions{})).To(HaveField("Unchanged", 5))
		Expect(m.user.ReadFile(ctx, "changes/link")).To(HavePrefix("x123"))
	})

	It("names what is wrong with a path", func(ctx SpecContext) {
		Expect(m.user.ReadFile(ctx, "/etc/missing")).Error().To(MatchError(fs.ErrNotExist))
		Expect(m.user.ReadFile(ctx, "/etc")).Error().To(MatchError(ContainSubstring("Is a directory")))
		Expect(m.user.WriteFile(ctx, "/tmp", strings.NewReader(""), 0o600)).To(MatchError(ContainSubstring("not a regular file")))
		Expect(fs.Stat(m.user.FS(ctx, "/etc"), "missing")).Error().To(MatchError(fs.ErrNotExist))
		Expect(m.user.DownloadTree(ctx, "/missing", GinkgoT().TempDir(), sshtarget.DownloadOptions{})).To(MatchError(fs.ErrNotExist))
	})

	It("lets only root at root's files", Label("root"), func(ctx SpecContext) {
		user, root := m.user, m.root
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
		Expect(m.root.Sync(ctx, tree(), "/var/lib/given", options)).To(HaveField("Written", 5))
		Expect(m.root.Sync(ctx, tree(), "/var/lib/given", options)).To(HaveField("Unchanged", 5))
		Expect(m.user.ReadFile(ctx, "/var/lib/given/link")).To(BeEquivalentTo("a"))
	})

	It("syncs only what differs, and deletes what is surplus", func(ctx SpecContext) {
		source := tree()
		Expect(m.user.Sync(ctx, source, "tree", sshtarget.SyncOptions{})).To(And(HaveField("Written", 5), HaveField("Bytes", BeEquivalentTo(len(large)+3))))
		Expect(m.user.Sync(ctx, source, "tree", sshtarget.SyncOptions{})).To(And(HaveField("Written", 0), HaveField("Unchanged", 5)))

		source["a.yaml"].Data = []byte("b")
		delete(source, "bin/run")
		delete(source, "bin/large")
		Expect(m.user.Sync(ctx, source, "tree", sshtarget.SyncOptions{Delete: true})).To(And(HaveField("Written", 1), HaveField("Unchanged", 2), HaveField("Deleted", 2)))
		Expect(fstest.TestFS(m.user.FS(ctx, "tree"), "a.yaml", "link", "empty")).To(Succeed())
		Expect(fs.Stat(m.user.FS(ctx, "tree"), "bin")).Error().To(MatchError(fs.ErrNotExist))
	})

	It("lets Syncs into one directory take turns", func(ctx SpecContext) {
		Expect(m.user.Sync(ctx, tree(), "turns", sshtarget.SyncOptions{NoFlush: true})).Error().NotTo(HaveOccurred())
		names := []string{"a", "b", "c", "d"}
		results := make(chan error, len(names))
		for _, name := range names {
			go func() {
				_, err := m.user.Sync(ctx, fstest.MapFS{name: {}}, "turns", sshtarget.SyncOptions{Delete: true})
				results <- err
			}()
		}
		for range names {
			Expect(<-results).To(Succeed())
		}
		if !m.lacksFlock {
			Expect(fs.ReadDir(m.user.FS(ctx, "turns"), ".")).To(HaveLen(1))
		}
	})

	It("downloads a tree", func(ctx SpecContext) {
		Expect(m.user.Sync(ctx, tree(), "down", sshtarget.SyncOptions{})).Error().NotTo(HaveOccurred())
		dir := GinkgoT().TempDir()
		Expect(m.user.DownloadTree(ctx, "down", dir, sshtarget.DownloadOptions{})).To(Succeed())
		Expect(os.Stat(filepath.Join(dir, "bin/run"))).To(And(HaveField("Mode()", fs.FileMode(0o700)), HaveField("Size()", BeEquivalentTo(2))))
		Expect(os.Readlink(filepath.Join(dir, "link"))).To(Equal("a.yaml"))
		Expect(filepath.Join(dir, "empty")).To(BeADirectory())
	})
}
