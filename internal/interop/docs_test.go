package interop_test

import (
	"os"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/textfile"
)

// codeIn returns a page's code blocks in one language.
func codeIn(page, language string) (blocks []string) {
	GinkgoHelper()
	text, err := textfile.Read("../../docs/" + page)
	Expect(err).NotTo(HaveOccurred())
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	Expect(blocks).NotTo(BeEmpty())
	return blocks
}

var _ = DescribeTable("the Go code in the docs is the code that the specs run",
	func(page, file string) {
		source, err := os.ReadFile(file)
		Expect(err).NotTo(HaveOccurred())
		for _, block := range codeIn(page, "go") {
			Expect(string(source)).To(ContainSubstring(block))
		}
	},
	Entry(nil, "gardenadm.md", "gardenadm_test.go"),
	Entry(nil, "gardenlet.md", "gardenlet_test.go"),
)
