package safetext_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

var _ = It("Line and Replace leave nothing that a terminal would obey", func() {
	const hostile = "a\x1b[2J\r\nb\u009b\u202e界"
	Expect(safetext.Line(hostile)).To(Equal("a�[2J  b��界"))
	Expect(safetext.LineWith(hostile, ' ')).To(Equal("a [2J  b  界"))
})

var _ = DescribeTable("Word",
	func(name, want string) { Expect(safetext.Word(name)).To(Equal(want)) },
	Entry("keeps a plain word", "node-1.example", "node-1.example"),
	Entry("quotes nothing", "", `""`),
	Entry("quotes two words", "a b", `"a b"`),
	Entry("escapes what a terminal would obey", "a\x1b[2J\u202e", `"a\x1b[2J\u202e"`),
	Entry("cuts a long name", strings.Repeat("a", 300), `"`+strings.Repeat("a", 253)+`"`),
)

var _ = It("Text keeps lines and tabs, and drops colours", func() {
	Expect(safetext.Text("\x1b[1;31ma\x1b[0m\tb\r\nc\rd\x1b[2J\u009b\u202e\n")).To(Equal("a\tb\nc�d�[2J��\n"))
})
