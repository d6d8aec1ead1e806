package sshtarget

import (
	"errors"
	"io"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

var _ = ginkgo.It("An exit status beside another failure is an ExitError, and is told once", func() {
	err := exportExit(errors.Join(io.ErrShortWrite, &link.ExitError{Code: 3}))
	gomega.Expect(err).To(gomega.And(gomega.MatchError(io.ErrShortWrite), gomega.MatchError("short write\nexit status 3")))
	exit, _ := errors.AsType[*ExitError](err)
	gomega.Expect(exit).To(gomega.Equal(&ExitError{Code: 3}))
})
