package sshtarget_test

import (
	"io"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = Describe("Prefixer", func() {
	var (
		out  *strings.Builder
		a, b io.WriteCloser
	)
	BeforeEach(func() {
		out = &strings.Builder{}
		prefixer := sshtarget.NewPrefixer(out)
		a, b = prefixer.Writer("a"), prefixer.Writer("b")
	})
	write := func(w io.Writer, text string) { Expect(io.WriteString(w, text)).To(Equal(len(text))) }

	It("keeps lines whole, and ends the last on Close", func() {
		write(a, "one ")
		write(b, "two\n\nthree")
		write(a, "line\n")
		Expect(a.Close()).To(Succeed())
		Expect(b.Close()).To(Succeed())
		Expect(out.String()).To(Equal("[b] two\n[b] \n[a] one line\n[b] three\n"))
	})

	It("breaks a line that never ends", func() {
		full := strings.Repeat("x", 64<<10)
		write(a, full+full+"rest")
		Expect(out.String() == "[a] "+full+"\n[a] "+full+"\n").To(BeTrue()) //nolint:ginkgolinter // a diff would be 128 KiB
	})
})
