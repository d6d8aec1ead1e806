package interop_test

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/localfile"
)

// codeIn returns a page's code blocks in one language.
func codeIn(page, language string) (blocks []string) {
	GinkgoHelper()
	text, err := localfile.ReadText("../../docs/" + page)
	Expect(err).NotTo(HaveOccurred())
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	Expect(blocks).NotTo(BeEmpty())
	return blocks
}
