package sshtarget_test

import (
	"context"
	"fmt"
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// A sandbox has no disk to lose, so these specs watch the calls of sync and mv.
var _ = Describe("Flushing", Label("real", "namespaces"), func() {
	var (
		host *sandbox.Host
		conn *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host = startHost(ctx, sandbox.HostOptions{})
		conn = connect(ctx, host)
		for _, program := range []string{"sync", "mv"} {
			spy := fmt.Sprintf("#!/bin/sh\necho %s \"$@\" >>%s/calls\nexec /bin/%[1]s \"$@\"\n", program, home)
			Expect(host.WriteFile("/usr/local/bin/"+program, []byte(spy), 0o755)).To(Succeed())
		}
	})
	calls := func(ctx context.Context) []string {
		return strings.Split(strings.TrimSpace(inspect(ctx, host, `sed 's/gardenboot-[0-9a-f-]*/stage/' calls; rm calls`)), "\n")
	}

	It("covers a file before its rename, and its directories after", patience, func(ctx context.Context) {
		Expect(conn.WriteFile(ctx, "f", strings.NewReader("1"), 0o600)).To(Succeed())
		Expect(calls(ctx)).To(Equal([]string{"sync ./.stage/f", "mv -f ./f ..", "sync ./f ./"}))
		Expect(conn.WriteFile(ctx, "a/b/f", strings.NewReader("1"), 0o600)).To(Succeed())
		Expect(calls(ctx)).To(Equal([]string{"sync -f ./a/b/.stage/f", "mv -f ./f ..", "sync -f ./a/b/f ./a/b/"}))
	})

	It("covers a file that its writer may not read", Label("root"), patience, func(ctx context.Context) {
		inspect(ctx, host, `sed -i 's,^exec,[ $# = 0 ] || exec,' /usr/local/bin/sync`) // spares this computer's disks
		Expect(conn.WriteFile(ctx, "f", strings.NewReader("1"), 0)).To(Succeed())
		Expect(calls(ctx)).To(HaveExactElements("sync ./.stage/f", "mv -f ./f ..", "sync ./f ./", "sync"))
	})

	It("covers each file system of a Sync, however many files there are", patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir -p -m 777 d d/mount; mount -t tmpfs mount d/mount")
		tree := fstest.MapFS{"mount/f": textFile("1")}
		for i := range 50 {
			tree[fmt.Sprintf("%d/%d", i%2, i)] = textFile("1")
		}
		Expect(conn.Sync(ctx, tree, "d", sshtarget.SyncOptions{})).To(HaveField("Written", 51))
		Expect(calls(ctx)).To(HaveExactElements("sync -f .//", "sync -f .//mount", "mv -f ./0 ./1 ..", "mv -f ./f ..", "sync -f .//", "sync -f .//mount"))

		inspect(ctx, host, "touch d/surplus; chown gardener d/mount; chmod 700 d/mount")
		Expect(conn.Sync(ctx, tree, "d", sshtarget.SyncOptions{Delete: true})).To(Equal(sshtarget.SyncReport{Unchanged: 51, Deleted: 1}))
		Expect(calls(ctx)).To(HaveExactElements("sync -f .//"))
	})

	It("keeps the old file if it fails, and can be turned off", patience, func(ctx context.Context) {
		Expect(host.WriteFile("/usr/local/bin/sync", []byte("#!/bin/sh\necho Input/output error >&2; exit 1\n"), 0o755)).To(Succeed())
		Expect(conn.Upload(ctx, "d/a", strings.NewReader("1"), sshtarget.UploadOptions{NoFlush: true})).To(Succeed())
		Expect(conn.Sync(ctx, fstest.MapFS{"b": textFile("2")}, "d", sshtarget.SyncOptions{NoFlush: true})).To(HaveField("Written", 1))

		Expect(conn.WriteFile(ctx, "d/a", strings.NewReader("3"), 0o600)).To(MatchError(ContainSubstring("Input/output error")))
		Expect(conn.Sync(ctx, fstest.MapFS{"b": textFile("4")}, "d", sshtarget.SyncOptions{})).Error().To(MatchError(ContainSubstring("Input/output error")))
		Expect(inspect(ctx, host, "cat d/a d/b")).To(Equal("12"))
	})
})
