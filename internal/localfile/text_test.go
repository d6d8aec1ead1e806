package localfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/localfile"
)

var _ = DescribeTable("Decode gives UTF-8 with LF",
	func(saved string) {
		Expect(localfile.DecodeText([]byte(saved))).To(BeEquivalentTo("a\né"))
	},
	Entry("clean", "a\né"),
	Entry("CRLF", "a\r\né"),
	Entry("CRLF converted twice", "a\r\r\né"),
	Entry("CR", "a\ré"),
	Entry("a mark", "\uFEFFa\né"),
	Entry("two marked files joined", "\uFEFFa\n\uFEFFé"),
	Entry("UTF-16LE", "\xff\xfea\x00\r\x00\n\x00\xe9\x00"),
	Entry("UTF-16BE", "\xfe\xff\x00a\x00\n\x00\xe9"),
)

var _ = It("Read names a file that is missing or too large", func() {
	path := filepath.Join(GinkgoT().TempDir(), "config")
	Expect(localfile.ReadText(path)).Error().To(And(MatchError(os.ErrNotExist), MatchError(ContainSubstring(path))))
	Expect(os.WriteFile(path, nil, 0o600)).To(Succeed())
	Expect(os.Truncate(path, localfile.MaxSize+1)).To(Succeed())
	Expect(localfile.ReadText(path)).Error().To(MatchError(ContainSubstring(path + ": larger than 64 MiB")))
})

var _ = It("keeps a Latin-1 byte", func() {
	Expect(localfile.DecodeText([]byte("# caf\xe9\r\n"))).To(BeEquivalentTo("# caf\xe9\n"))
})

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\uFEFFa\r\nb"))
	f.Add([]byte("\xff\xfea\x00\r\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text := localfile.DecodeText(data); bytes.ContainsRune(text, '\r') || bytes.HasPrefix(text, []byte("\uFEFF")) {
			t.Fatalf("Decode(%q) = %q", data, text)
		}
	})
}
