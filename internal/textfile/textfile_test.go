package textfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/textfile"
)

var _ = DescribeTable("Decode gives UTF-8 with LF, and Continuation keeps the encoding",
	func(saved string) {
		Expect(textfile.Decode([]byte(saved))).To(BeEquivalentTo("a\né"))
		more, err := textfile.Continuation([]byte(saved), "z")
		Expect(err).NotTo(HaveOccurred())
		Expect(textfile.Decode(append([]byte(saved), more...))).To(BeEquivalentTo("a\né\nz\n"))
	},
	Entry("clean", "a\né"),
	Entry("CRLF", "a\r\né"),
	Entry("CRLF converted twice", "a\r\r\né"),
	Entry("CR", "a\ré"),
	Entry("a mark", "\uFEFFa\né"),
	Entry("two marked files joined", "\uFEFFa\n\uFEFFé"),
	Entry("UTF-16LE", "\xff\xfea\x00\r\x00\n\x00\xe9\x00"),
	Entry("UTF-16BE", "\xfe\xff\x00a\x00\n\x00\xe9"),
	Entry("UTF-16LE without a mark", "a\x00\n\x00\xe9\x00"),
	Entry("UTF-16BE without a mark", "\x00a\x00\n\x00\xe9"),
	Entry("UTF-32LE", "\xff\xfe\x00\x00a\x00\x00\x00\n\x00\x00\x00\xe9\x00\x00\x00"),
)

var _ = DescribeTable("Read names the file and the cause",
	func(saved, cause string) {
		path := filepath.Join(GinkgoT().TempDir(), "config")
		Expect(os.WriteFile(path, []byte(saved), 0o600)).To(Succeed())
		Expect(textfile.Read(path)).Error().To(MatchError(And(ContainSubstring(path), ContainSubstring(cause))))
	},
	Entry("UTF-16 cut short", "\xff\xfea\x00b", "middle of a character"),
	Entry("UTF-16 appended to UTF-8", "one\nt\x00w\x00o\x00", "mixes encodings"),
)

var _ = It("keeps a Latin-1 byte", func() {
	Expect(textfile.Decode([]byte("# caf\xe9\r\n"))).To(BeEquivalentTo("# caf\xe9\n"))
})

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\uFEFFa\r\nb"))
	f.Add([]byte("\xff\xfea\x00\r\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := textfile.Decode(data); err == nil && (bytes.ContainsAny(text, "\r\x00") || bytes.HasPrefix(text, []byte("\uFEFF"))) {
			t.Fatalf("Decode(%q) = %q", data, text)
		}
	})
}
