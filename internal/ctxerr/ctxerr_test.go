package ctxerr_test

import (
	"context"
	"io"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/ctxerr"
)

func TestCtxerr(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "ctxerr")
}

var _ = It("adds a context's error once it has ended, and only once", func() {
	ctx, cancel := context.WithCancelCause(context.Background())
	Expect(ctxerr.Cause(ctx)).To(Succeed())
	Expect(ctxerr.Wrap(ctx, io.EOF)).To(BeIdenticalTo(io.EOF))

	cancel(io.EOF)
	err := ctxerr.Cause(ctx)
	Expect(err).To(And(MatchError(context.Canceled), MatchError(io.EOF), MatchError("context canceled: EOF")))
	Expect(ctxerr.Wrap(ctx, err)).To(BeIdenticalTo(err))
	Expect(ctxerr.Wrap(ctx, nil)).To(Succeed())
})
