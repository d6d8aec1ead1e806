package remote_test

import (
	"bufio"
	"io/fs"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestRemote(t *testing.T) { suite.Run(t, "remote") }

var _ = Describe("Script", func() {
	It("keeps a secret call and all after it off the command line", func() {
		command, input, err := remote.Script{Library: remote.Commands, Calls: []remote.Call{
			remote.Workdir("/a b"), remote.Setenv([]string{"A=s3cret"}), remote.Run("it's"),
		}}.Encode()
		Expect(err).NotTo(HaveOccurred())
		Expect(remote.ParseCommand(command)).To(Equal(remote.Script{Library: remote.Commands, Calls: []remote.Call{remote.Workdir("/a b")}}))
		Expect(input).To(Equal("setenv A=s3cret\nrun 'it'\\''s'\n"))
	})

	It("does not take another command for a script", func() {
		Expect(remote.ParseCommand("uname -a")).Error().To(MatchError(remote.ErrForeignCommand))
	})
})

var _ = Describe("Hello", func() {
	It("is found after a greeting that is longer than the buffer", func() {
		var greeting strings.Builder
		long := strings.Repeat("x", 10000) + "\n"
		Expect(remote.SkipToHello(bufio.NewReader(strings.NewReader(long+"TOKEN 7:9\nrest")), "TOKEN", &greeting)).To(Equal("7:9"))
		Expect(greeting.String()).To(Equal(long))
	})

	DescribeTable("is refused with", func(text string) {
		Expect(remote.ParseHello(text)).Error().To(MatchError(ContainSubstring("/proc")))
	},
		Entry("no process", ":"),
		Entry("the group that stands for all processes", "1:9"),
		Entry("a negative number", "-1:9"),
	)
})

var _ = Describe("Listings", func() {
	var tree remote.Tree
	BeforeEach(func() { tree = remote.NewTree() })

	It("keep a name whole that looks like a record", func() {
		Expect(tree.AddListing("41ed/40 .//\n89ed/3/0/root/5/domain users .//a\n81a4/1 ./b\n")).To(Succeed())
		Expect(tree.Entries).To(Equal(map[string]remote.Entry{
			".":             {Mode: fs.ModeDir | 0o755, Size: 40},
			"a\n81a4/1 ./b": {Mode: fs.ModeSetuid | 0o755, Size: 3, Owner: [2]string{"0", "root"}, Group: [2]string{"5", "domain users"}},
		}))
	})

	It("are refused with a path that leaves the directory", func() {
		Expect(tree.AddListing("81a4/1 .//../a\n")).To(MatchError(ContainSubstring("unexpected record")))
	})

	It("read hashes as GNU and BusyBox print them", func() {
		sum := strings.Repeat("0", 64)
		Expect(tree.AddHashes(`\` + sum + `  .//gnu\n\\n` + "\n" + sum + "  .//busybox\n\\n\n")).To(Succeed())
		Expect(tree.Hashes).To(Equal(map[string]string{"gnu\n\\n": sum, "busybox\n\\n": sum}))
	})
})
