package errs_test

import (
	"io"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/errs"
)

var _ = Describe("List", func() {
	It("is no error while it is empty", func() {
		var list errs.Problems
		list.Require(true, "not wrong")
		Expect(list.Err(io.EOF)).To(Succeed())
	})

	It("names every problem", func() {
		var list errs.Problems
		list.Field("Port", "is %d", -1)
		list.Require(false, "%s is empty", "User")
		Expect(list.Err(nil)).To(MatchError("Port: is -1\nUser is empty"))
		Expect(list.Err(io.EOF)).To(And(MatchError(io.EOF), MatchError("EOF:\n  Port: is -1\n  User is empty")))
	})
})
