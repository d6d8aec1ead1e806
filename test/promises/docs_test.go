package promises_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var checkout = os.DirFS("../..")

func read(name string) string {
	GinkgoHelper()
	text, err := fs.ReadFile(checkout, name)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// pages returns the README and the manual, by path.
func pages() map[string]string {
	GinkgoHelper()
	names, err := fs.Glob(checkout, "docs/*.md")
	Expect(err).NotTo(HaveOccurred())
	texts := map[string]string{}
	for _, name := range append(names, "README.md") {
		texts[name] = read(name)
	}
	return texts
}

// sources joins the Go files that "go test ./..." compiles, or with tests false,
// those that "go build ./..." does.
func sources(tests bool) string {
	GinkgoHelper()
	var all strings.Builder
	Expect(fs.WalkDir(checkout, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name()[0] == '.' || d.Name() == "testdata"):
			return fs.SkipDir
		case (path.Ext(name) == ".go" || path.Ext(name) == ".sh") && (tests || !strings.HasSuffix(name, "_test.go")):
			all.WriteString(read(name))
		}
		return nil
	})).To(Succeed())
	return all.String()
}

// matches returns the first group of each match.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func codeIn(page, language string) []string {
	return matches("(?ms)^```"+language+"\n(.*?)^```$", page)
}

func unindented(code string) string {
	return regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(code, "")
}

var _ = Describe("the docs", func() {
	It("show only Go code that is compiled", func() {
		compiled := unindented(sources(true))
		var all, stray []string
		for name, page := range pages() {
			for _, code := range codeIn(page, "go") {
				all = append(all, code)
				if !strings.Contains(compiled, unindented(code)) {
					stray = append(stray, name+":\n"+code)
				}
			}
		}
		Expect(all).NotTo(BeEmpty())
		Expect(stray).To(BeEmpty())
	})

	It("quote only error texts that the code has", func() {
		code := sources(false)
		quoted := matches("(?m)^\\| `([^`]+)`", read("docs/troubleshooting.md"))
		Expect(quoted).NotTo(BeEmpty())
		var stray []string
		for _, text := range quoted {
			if !strings.Contains(code, text) {
				stray = append(stray, text)
			}
		}
		Expect(stray).To(BeEmpty())
	})

	It("link only to files and headings that exist", func() {
		all, noAnchor := pages(), regexp.MustCompile(`[^a-z0-9_ -]`)
		for name, page := range all {
			for _, link := range matches(`\]\(([^):\s]+)\)`, page) {
				file, anchor, _ := strings.Cut(link, "#")
				target := name
				if file != "" {
					target = path.Join(path.Dir(name), file)
				}
				Expect(fs.Stat(checkout, target)).Error().NotTo(HaveOccurred(), "in %s", name)
				if anchor == "" {
					continue
				}
				var anchors []string
				for _, heading := range matches(`(?m)^#+ (.*)$`, all[target]) {
					anchors = append(anchors, strings.ReplaceAll(noAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
				}
				Expect(anchors).To(ContainElement(anchor), "%s links to %s", name, link)
			}
		}
	})
})
