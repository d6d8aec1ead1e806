package localfile_test

import (
	"io/fs"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/localfile"
)

var _ = Describe("Write", func() {
	var dir, file string
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		file = filepath.Join(dir, "config")
		Expect(os.WriteFile(file, []byte("old"), 0o644)).To(Succeed())
	})

	It("puts a private file in the place of the old one, which it never touches", func() {
		old := filepath.Join(dir, "old")
		Expect(os.Link(file, old)).To(Succeed())
		Expect(localfile.Replace(file, []byte("new"))).To(Succeed())
		Expect(os.ReadFile(file)).To(BeEquivalentTo("new"))
		Expect(os.Stat(file)).To(HaveField("Mode()", fs.FileMode(0o600)))
		Expect(os.ReadFile(old)).To(BeEquivalentTo("old"))
		Expect(os.ReadDir(dir)).To(HaveLen(2))
	})

	It("keeps a link, and replaces what it leads to", func() {
		link := filepath.Join(dir, "link")
		Expect(os.Symlink("config", link)).To(Succeed())
		Expect(localfile.Replace(link, []byte("new"))).To(Succeed())
		Expect(os.Readlink(link)).To(Equal("config"))
		Expect(os.ReadFile(file)).To(BeEquivalentTo("new"))
	})

	It("can be checked beforehand, without a change", func() {
		Expect(localfile.CheckReplaceable(file)).To(Succeed())
		Expect(localfile.CheckReplaceable(filepath.Join(dir, "new"))).To(Succeed())
		Expect(localfile.CheckReplaceable(dir)).To(MatchError(ContainSubstring("not a regular file")))
		Expect(localfile.CheckReplaceable(filepath.Join(dir, "missing", "config"))).To(MatchError(fs.ErrNotExist))
		Expect(os.ReadDir(dir)).To(HaveLen(1))
		Expect(os.ReadFile(file)).To(BeEquivalentTo("old"))
	})
})
