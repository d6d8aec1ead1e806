package errs_test

import (
	"context"
	"io"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/errs"
)

var _ = It("adds a context's error once it has ended, and only once", func() {
	ctx, cancel := context.WithCancelCause(context.Background())
	Expect(errs.FromContext(ctx)).To(Succeed())
	Expect(errs.WithContext(ctx, io.EOF)).To(BeIdenticalTo(io.EOF))

	cancel(io.EOF)
	err := errs.FromContext(ctx)
	Expect(err).To(And(MatchError(context.Canceled), MatchError(io.EOF), MatchError("context canceled: EOF")))
	Expect(errs.WithContext(ctx, err)).To(BeIdenticalTo(err))
	Expect(errs.WithContext(ctx, nil)).To(Succeed())
})
