package manifest_test

import (
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/manifest"
)

var _ = Describe("Limits", func() {
	It("refuse a file that would take too much memory to parse", func() {
		text := configYAML + "#" + strings.Repeat("x", 4<<20)
		const want = "a.yaml: is larger than 4 MiB: split it into several files"
		Expect(parse("a.yaml", text)).Error().To(MatchError(want))
		Expect(manifest.Read(fstest.MapFS{"a.yaml": {Data: []byte(text)}}, newScheme())).Error().To(MatchError(want))
	})

	DescribeTable("keep an error short",
		func(text, want string) {
			_, err := parse("a.yaml", text)
			Expect(err).To(MatchError(And(HavePrefix("a.yaml, document "), ContainSubstring(want))))
			Expect(len(err.Error())).To(BeNumerically("<", 10_000))
		},
		Entry("for many bad documents", strings.Repeat("{}\n", 5000), "and 4950 more problems"),
		Entry("for many bad items", "["+strings.Repeat("1,", 4999)+"1]", "and 4950 more problems"),
		Entry("for many copies of an object", strings.Repeat(configJSON, 501), "and 450 more problems"),
		Entry("for a long name", strings.Repeat(strings.Replace(configJSON, `"b"`, `"`+strings.Repeat("b", 20_000)+`"`, 1), 2), `ConfigMap "bbb`),
	)
})
