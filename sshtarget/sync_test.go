package sshtarget_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

func textFile(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text), Mode: 0o644} }
func symlinkTo(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink | 0o777}
}

// randomTree draws on few names, so that successive trees collide in every way.
func randomTree(r *rand.Rand, names []string) fstest.MapFS {
	tree, dirs := fstest.MapFS{}, []string{"."}
	for range r.IntN(25) {
		dir := dirs[r.IntN(len(dirs))]
		name := path.Join(dir, names[r.IntN(len(names))])
		if tree[name] != nil {
			continue
		}
		mode := []fs.FileMode{0o700, 0o755}[r.IntN(2)]
		switch r.IntN(5) {
		case 0, 1:
			tree[name], dirs = &fstest.MapFile{Mode: fs.ModeDir | mode}, append(dirs, name)
		case 2:
			up := strings.Repeat("../", r.IntN(strings.Count(name, "/")+1))
			tree[name] = symlinkTo(up + names[r.IntN(len(names))])
		default:
			size := []int{0, 10, 10, 10, 300 << 10, 1<<20 + 1}[r.IntN(6)]
			tree[name] = &fstest.MapFile{Data: noise(byte(r.IntN(2)), size), Mode: mode}
		}
	}
	return tree
}

// describeTree lists what Sync must keep of a tree.
func describeTree(tree fs.FS) []string {
	GinkgoHelper()
	lines := []string{}
	Expect(fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := d.Info()
		Expect(err).NotTo(HaveOccurred())
		var content string
		if d.Type() == fs.ModeSymlink {
			content, err = fs.ReadLink(tree, name)
		} else if !d.IsDir() {
			var data []byte
			data, err = fs.ReadFile(tree, name)
			content = fmt.Sprintf("%x", sha256.Sum256(data))
		}
		lines = append(lines, fmt.Sprintf("%q %s %q", name, info.Mode(), content))
		return err
	})).To(Succeed())
	return lines
}

var _ = Describe("Sync", Label("real", "namespaces"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		root  *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host, proxy = startHost(ctx, sandbox.HostOptions{}), newProxy()
		root = connect(ctx, host, via(proxy)).Sudo()
	})
	listing := func(ctx context.Context) []string {
		return strings.Fields(inspect(ctx, host, `find d -printf '%p:%m\n' | LC_ALL=C sort`))
	}

	It("makes any tree equal its source, and then writes nothing", patience, func(ctx context.Context) {
		r := seeded()
		names := []string{"a", "-b", "with space\nand break", `back\slash`, strings.Repeat("long", 40)}
		for range 3 {
			names = append(names, strings.ToValidUTF8(hostileWord(r), "")+"x")
		}
		o := sshtarget.SyncOptions{Delete: true, PreserveMode: true}
		for range 15 {
			tree := randomTree(r, names)
			first, err := root.Sync(ctx, tree, "d", o)
			Expect(err).NotTo(HaveOccurred(), "%q", slices.Sorted(maps.Keys(tree)))
			Expect(describeTree(root.FS(ctx, "d"))).To(Equal(describeTree(tree)))
			again := o
			again.OnChange = func(c sshtarget.Change) { Fail(fmt.Sprintf("the second Sync would %+v", c)) }
			Expect(root.Sync(ctx, tree, "d", again)).To(Equal(sshtarget.SyncReport{Unchanged: first.Written + first.Unchanged}))

			local := GinkgoT().TempDir()
			Expect(root.DownloadTree(ctx, "d", local, sshtarget.DownloadOptions{})).To(Succeed())
			Expect(describeTree(os.DirFS(local))).To(Equal(describeTree(tree)))
		}
	})

	It("is private by default, and leaves existing directories and other files alone", patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir -p -m 755 d d/old; touch d/other; chmod 644 d/other")
		tree := fstest.MapFS{"old/a": textFile("12"), "new/tool": {Data: []byte("345"), Mode: 0o755}, "empty": {Mode: fs.ModeDir | 0o755}}
		var done, total int64
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{Progress: func(d, t int64) { done, total = d, t }})).
			To(Equal(sshtarget.SyncReport{Written: 2, Bytes: 5}))
		Expect(listing(ctx)).To(ConsistOf("d:755", "d/empty:700", "d/new:700", "d/new/tool:700", "d/old:755", "d/old/a:600", "d/other:644"))
		Expect([]int64{done, total}).To(Equal([]int64{5, 5}))
	})

	It("sends what differs in content, mode or owner, whatever its size and time", Label("root"), patience, func(ctx context.Context) {
		tree := fstest.MapFS{"same": textFile("1"), "content": textFile("1"), "mode": textFile("1"), "owner": textFile("1"), "large": {Data: noise(1, 2<<20)}}
		o := sshtarget.SyncOptions{Mode: 0o640, Owner: "gardener", Group: "0"}
		Expect(root.Sync(ctx, tree, "d", o)).To(HaveField("Written", 5))
		inspect(ctx, host, `cd d; printf 2 >content; printf 22 1<>large; touch -r same content large; chmod 644 mode; chown root owner`)
		Expect(root.Sync(ctx, tree, "d", o)).To(Equal(sshtarget.SyncReport{Written: 4, Unchanged: 1, Bytes: 2<<20 + 3}))
		Expect(inspect(ctx, host, `cat d/content; stat -c '%a %U:%G' d d/* | sort -u`)).To(Equal("1640 gardener:root\n700 gardener:root\n"))
	})

	It("handles more paths than fit into one call", patience, func(ctx context.Context) {
		tree := fstest.MapFS{}
		for i := range 600 {
			tree[fmt.Sprintf("%d/%s%d", i%2, strings.Repeat("n", 100), i)] = &fstest.MapFile{Data: noise(byte(i), 2048)}
		}
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).To(HaveField("Written", 600))
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).To(Equal(sshtarget.SyncReport{Unchanged: 600}))
	})

	It("lists the changes in a dry run, and makes none", patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir d; echo >d/changed; echo >d/surplus; chmod 644 d/*")
		before := listing(ctx)
		var changes []sshtarget.Change
		o := sshtarget.SyncOptions{DryRun: true, Delete: true, OnChange: func(c sshtarget.Change) { changes = append(changes, c) }}
		Expect(root.Sync(ctx, fstest.MapFS{"changed": textFile("12"), "sub/new": textFile("3")}, "d", o)).
			To(Equal(sshtarget.SyncReport{Written: 2, Deleted: 1, Bytes: 3}))
		Expect(changes).To(Equal([]sshtarget.Change{
			{Kind: sshtarget.ChangeUpdate, Path: "changed", Mode: 0o600},
			{Kind: sshtarget.ChangeCreate, Path: "sub", Mode: fs.ModeDir | 0o700},
			{Kind: sshtarget.ChangeCreate, Path: "sub/new", Mode: 0o600},
			{Kind: sshtarget.ChangeDelete, Path: "surplus", Mode: 0o644},
		}))
		Expect(listing(ctx)).To(Equal(before))
	})

	It("never deletes what Filter rejects, nor the directories that hold it", patience, func(ctx context.Context) {
		inspect(ctx, host, `umask 77; mkdir -p d/gone d/holds d/dir.keep; touch d/gone/a d/holds/a d/holds/b.keep d/dir.keep/a "d/$(printf '\377')"`)
		o := sshtarget.SyncOptions{Delete: true, Filter: func(name string, _ fs.DirEntry) bool { return path.Ext(name) != ".keep" }}
		Expect(root.Sync(ctx, fstest.MapFS{"local.keep": textFile("1")}, "d", o)).To(Equal(sshtarget.SyncReport{Deleted: 3}))
		Expect(listing(ctx)).To(ConsistOf("d:700", "d/dir.keep:700", "d/dir.keep/a:600", "d/holds:700", "d/holds/b.keep:600"))
		Expect(root.Sync(ctx, fstest.MapFS{"holds": textFile("1")}, "d", o)).Error().To(MatchError(ContainSubstring("Filter keeps")))
	})

	DescribeTable("refuses to mirror into", func(ctx context.Context, dir, text string) {
		inspect(ctx, host, "ln -s / slash")
		Expect(root.Sync(ctx, fstest.MapFS{}, dir, sshtarget.SyncOptions{Delete: true, DryRun: true})).Error().To(MatchError(ContainSubstring(text)))
	},
		Entry("no directory", patience, "", "is empty"),
		Entry("the root", patience, "/etc/..", "Delete would empty"),
		Entry("the home", patience, ".", "Delete would empty"),
		Entry("the home by its full name", patience, home, "Delete would empty"),
		Entry("the home by a detour", patience, "../gardener", "Delete would empty"),
		Entry("a directory above the home", patience, "/home", "Delete would empty"),
		Entry("a link to the root", patience, "slash", "Delete would empty"),
	)

	DescribeTable("refuses a link that leaves the source", func(ctx context.Context, tree fstest.MapFS) {
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).Error().To(MatchError(ContainSubstring("leads out of the tree")))
		Expect(inspect(ctx, host, "ls")).To(BeEmpty())
	},
		Entry("absolute", patience, fstest.MapFS{"a": symlinkTo("/etc/passwd")}),
		Entry("upwards", patience, fstest.MapFS{"sub/a": symlinkTo("../../x")}),
		Entry("through another link", patience, fstest.MapFS{"a": symlinkTo("."), "b": symlinkTo("a/../x")}),
	)

	It("never follows a link on the machine", patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir d outside; printf 1 >outside/a; echo >outside/b; chmod 600 outside/a; ln -s ../outside d/sub")
		tree := fstest.MapFS{"sub/a": textFile("1")}
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).Error().
			To(MatchError(ContainSubstring(`"sub" is a directory in the source and a symbolic link on the machine`)))
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{Delete: true})).To(Equal(sshtarget.SyncReport{Written: 1, Deleted: 1, Bytes: 1}))
		Expect(inspect(ctx, host, "ls outside; stat -c %F d/sub")).To(Equal("a\nb\ndirectory\n"))
	})

	It("replaces a file by a link to its namesake one level up", patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir -p d/sub; echo >d/sub/a")
		Expect(root.Sync(ctx, fstest.MapFS{"a": textFile("top"), "sub/a": symlinkTo("../a")}, "d", sshtarget.SyncOptions{})).To(HaveField("Written", 2))
		Expect(host.ReadFile(home + "/d/sub/a")).To(BeEquivalentTo("top"))
	})

	DescribeTable("leaves the old files", func(ctx context.Context, fault func(context.Context), want OmegaMatcher) {
		inspect(ctx, host, "mkdir d; mount -t tmpfs -o size=8m d d; printf old >d/0")
		tree := fstest.MapFS{}
		for i := range 30 {
			tree[fmt.Sprint(i)] = &fstest.MapFile{Data: noise(byte(i), 100<<10)}
		}
		fault(ctx)
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).Error().To(want)
		Eventually(func() string { return inspect(ctx, host, "ls -A d; cat d/0") }).Should(Equal("0\nold"))
	},
		Entry("when the link is cut", patience, func(context.Context) { proxy.CutAfter(faultproxy.Up, 2900<<10) }, MatchError(sshtarget.ErrConnectionLost)),
		Entry("when the disk fills", patience, func(ctx context.Context) {
			inspect(ctx, host, "umount d && mount -t tmpfs -o size=2950k d d && printf old >d/0")
		}, MatchError(Or(ContainSubstring("No space left"), ContainSubstring("Wrote only")))),
	)

	It("keeps what is to be replaced by another type until all has arrived", patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir d; mount -t tmpfs -o size=1m d d; mkdir d/dir; printf 1 >d/dir/a; printf 2 >d/file; printf 3 >d/other")
		tree := fstest.MapFS{"other/a": textFile("new"), "dir": textFile("new"), "file": symlinkTo("dir"), "large": {Data: noise(1, 2<<20)}}
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{Delete: true})).Error().To(MatchError(ContainSubstring("No space left")))
		Expect(inspect(ctx, host, "cat d/dir/a d/file d/other")).To(Equal("123"))
	})

	It("gives all in a new directory its mode and owner", Label("root"), patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir -m 755 d")
		tree := fstest.MapFS{"a/b/small": textFile("1"), "a/b/large": {Data: noise(1, 300<<10)}, "a/empty": {Mode: fs.ModeDir}}
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{Mode: 0o640, DirMode: 0o750, Owner: "gardener"})).To(HaveField("Written", 2))
		Expect(listing(ctx)).To(ConsistOf("d:755", "d/a:750", "d/a/b:750", "d/a/b/small:640", "d/a/b/large:640", "d/a/empty:750"))
		Expect(inspect(ctx, host, "find d ! -user gardener")).To(Equal("d\n"))
	})

	It("fills a new directory that another writer has made meanwhile, and follows no link in its place", patience, func(ctx context.Context) {
		tree := fstest.MapFS{"a/.hidden": textFile("1"), "a/..dots": textFile("2"), "a/b/*": textFile("3"), "a/c/link": symlinkTo("none"), "e/f": textFile("4")}
		meanwhile := func(script string) sshtarget.SyncOptions {
			meddle := sync.OnceFunc(func() { inspect(ctx, host, script) })
			return sshtarget.SyncOptions{OnChange: func(sshtarget.Change) { meddle() }}
		}
		Expect(root.Sync(ctx, tree, "d", meanwhile("umask 77; mkdir -p d/a/b; touch d/a/b/theirs"))).To(HaveField("Written", 5))
		Expect(listing(ctx)).To(ConsistOf("d:700", "d/a:700", "d/a/.hidden:600", "d/a/..dots:600", "d/a/b:700", "d/a/b/*:600", "d/a/b/theirs:600",
			"d/a/c:700", "d/a/c/link:777", "d/e:700", "d/e/f:600"))

		Expect(root.Sync(ctx, tree, "d2", meanwhile("mkdir d2 outside; ln -s ../outside d2/a"))).Error().To(MatchError(ContainSubstring("non-directory")))
		Expect(inspect(ctx, host, "ls -A outside")).To(BeEmpty())
	})

	It("fails if another program removes what has arrived so far", patience, func(ctx context.Context) {
		inspect(ctx, host, `mkdir d; cd /usr/local/bin; printf '#!/bin/sh\nrm -rf .gardenboot-*; exec /usr/bin/tar "$@"' >tar; chmod 755 tar`)
		tree := fstest.MapFS{"a/empty": {Mode: fs.ModeDir}, "a/small": textFile("1")}
		Expect(root.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).Error().To(MatchError(ContainSubstring("removed the unfinished upload")))
		Expect(inspect(ctx, host, "ls -A d")).To(BeEmpty())
	})

	It("names a program that the machine lacks", patience, func(ctx context.Context) {
		inspect(ctx, host, "rm /usr/bin/tar")
		Expect(root.Sync(ctx, fstest.MapFS{}, "d", sshtarget.SyncOptions{})).Error().To(MatchError(ContainSubstring("lacks the program tar")))
	})
})
