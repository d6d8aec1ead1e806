package safetext_test

import (
	"encoding/base64"
	"fmt"
	"io"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

var _ = Describe("Secrets", func() {
	secrets := safetext.Secrets{"0123456789abcdef", ""}

	DescribeTable("hides a secret within base64",
		func(before, want string) {
			Expect(secrets.Text(base64.StdEncoding.EncodeToString([]byte(before + secrets[0] + "....")))).To(Equal(want))
		},
		Entry("at the start of a group", "", "[hidden]Zi4uLi4="),
		Entry("after one byte", ".", "LjAx[hidden]ZWYuLi4u"),
		Entry("after two bytes", "..", "Li4w[hidden]Li4uLg=="),
	)

	It("hides a secret in an error, which still matches its cause", func() {
		err := secrets.Error(fmt.Errorf("token %s: %w", secrets[0], io.EOF))
		Expect(err).To(And(MatchError("token [hidden]: EOF"), MatchError(io.EOF)))
	})

	It("leaves other errors alone", func() {
		Expect(secrets.Error(io.EOF)).To(BeIdenticalTo(io.EOF))
		Expect(secrets.Error(nil)).To(Succeed())
	})
})

var _ = It("Replace leaves no rest of secrets that overlap", func() {
	Expect(safetext.Hide("<abcde> <aaa>", "***", "abc", "cde", "aa")).To(Equal("<***> <***>"))
})
