package sshtarget_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// shellLines returns n bytes that leave the file "ran" behind if a shell runs them.
// They do so from whichever byte it starts, since the end of a line is a comment.
func shellLines(n int) []byte {
	line := ":>" + home + "/ran\n"
	line = strings.Repeat("#", 1023-len(line)) + "\n" + line
	return bytes.Repeat([]byte(line), n/len(line)+1)[:n]
}

// blockSizes are those of tar, of a buffered reader, of our dd, of the largest
// file that shares an archive, and of a chunk.
var blockSizes = []int{512, 8 << 10, 64 << 10, 256 << 10, 2 << 20, 2<<20 + 64<<10}

var _ = Describe("An upload of a length around a block size", Label("real", "namespaces"), func() {
	// uploads returns WriteFile and Sync, each for the file d/f.
	uploads := func(ctx context.Context, conn *sshtarget.Conn) []func([]byte) error {
		return []func([]byte) error{
			func(data []byte) error { return conn.WriteFile(ctx, "d/f", plain(bytes.NewReader(data)), 0o644) },
			func(data []byte) error {
				oddName := "new/\u3041  \u3088 "
				tree := fstest.MapFS{"f": {Data: data}, oddName: {Data: data[:len(data)/2]}}
				_, err := conn.Sync(ctx, tree, "d", sshtarget.SyncOptions{Mode: 0o644})
				return err
			},
		}
	}
	holds := func(host *sandbox.Host, want []byte) bool {
		got, err := host.ReadFile(home + "/d/f")
		return err == nil && bytes.Equal(got, want)
	}

	DescribeTable("arrives whole with", Label("root"), func(ctx context.Context, o sandbox.HostOptions) {
		host, r := startHost(ctx, o), seeded()
		upload := uploads(ctx, connect(ctx, host).Sudo())
		lengths := []int{0, 100001}
		for _, size := range blockSizes {
			lengths = append(lengths, size-1, size, size+1+r.IntN(2)*r.IntN(size))
		}
		for i, length := range lengths {
			data := [][]byte{shellLines(length), noise(byte(i), length)}[r.IntN(2)]
			Expect(upload[r.IntN(2)](data)).To(Succeed(), "%d bytes", length)
			Expect(holds(host, data)).To(BeTrue(), "%d bytes", length)
		}
		Expect(inspect(ctx, host, "ls")).To(Equal("d\n"))
	},
		Entry("GNU's programs and bash", patience, sandbox.HostOptions{Sh: "bash"}),
		Entry("uutils, whose dd reads ahead", patience, sandbox.HostOptions{Userland: sandbox.Uutils}),
		Entry("BusyBox", patience, sandbox.HostOptions{Userland: sandbox.BusyBox}),
	)

	// In a script, $N is a number of bytes that the seed chooses.
	DescribeTable("is whole or absent, and is never run, if", func(ctx context.Context, program, script string) {
		host, r := startHost(ctx, sandbox.HostOptions{}), seeded()
		upload := uploads(ctx, connect(ctx, host))
		failures := 0
		for i, size := range blockSizes {
			length, n := size+r.IntN(3)-1, 1+r.IntN(size/2)
			wrapper := fmt.Sprintf("#!/bin/sh\nN=%d\n%s\n", n, script)
			inspect(ctx, host, "rm -rf d; /bin/mkdir -m 777 d; printf old >d/f")
			Expect(host.WriteFile("/usr/local/bin/"+program, []byte(wrapper), 0o755)).To(Succeed())

			want := shellLines(length)
			if err := upload[i%2](want); err != nil {
				want = []byte("old")
				failures++
			}
			Expect(inspect(ctx, host, "ls")).To(Equal("d\n"), "%d bytes, N=%d", length, n)
			Expect(holds(host, want)).To(BeTrue(), "%d bytes, N=%d", length, n)
		}
		Expect(failures).NotTo(BeZero(), "the program did no harm")
		Eventually(stagesOn(ctx, host)).Should(BeEmpty())
	},
		Entry("dd reads far ahead", patience, "dd", `/bin/dd "$@" && timeout 1 head -c $((N + 8192)) >/dev/null; exit 0`),
		Entry("dd reads short", patience, "dd", `head -c $N | /bin/dd "$@"`),
		Entry("dd drops the end of what it reads", patience, "dd", `/bin/dd "$@" && find d -path '*/.gardenboot-*' -name f -exec truncate -s -1 {} +`),
		Entry("dd reads nothing and succeeds", patience, "dd", `exit 0`),
		Entry("dd dies", patience, "dd", `head -c $N >/dev/null; kill -KILL $$`),
		Entry("tar stops early and succeeds", patience, "tar", `head -c $N | /bin/tar "$@"; cat >/dev/null`),
		Entry("mkdir reads its input", patience, "mkdir", `timeout 0.3 head -c $((N + 300)) >/dev/null; exec /bin/mkdir "$@"`),
	)
})
