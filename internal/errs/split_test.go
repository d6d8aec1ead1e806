package errs_test

import (
	"errors"
	"io"
	"io/fs"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/errs"
)

var _ = It("splits nested joins only where they hold the wanted kind of error", func() {
	a, b := &fs.PathError{Path: "a", Err: io.EOF}, &fs.PathError{Path: "b", Err: io.EOF}
	other := errors.Join(io.EOF, io.ErrClosedPipe)
	Expect(errs.Split[*fs.PathError](errors.Join(errors.Join(a, b), other))).To(Equal([]error{a, b, other}))
	Expect(errs.Split[*fs.PathError](nil)).To(BeEmpty())
})
