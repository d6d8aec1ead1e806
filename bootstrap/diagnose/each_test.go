package diagnose_test

import (
	"context"
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Each behind a proxy that ends outside the machines' network", suite.FakeClock, func() {
	It("reaches their internal addresses through the Bastion", func(ctx context.Context) {
		w := newWorld(ctx)
		Expect(w.up(ctx, found)).To(Succeed())
		w.Config.ViaOutside = true
		Expect(diagnose.Each(ctx, w.Config, 0, func(ctx context.Context, _ bootstrap.Machine, conn *sshtarget.Conn) error {
			return conn.Command("true").Run(ctx)
		})).To(Succeed())
	})
})

var _ = Describe("Each with KeepOnFailure", suite.FakeClock, func() {
	DescribeTable("leaves the Bastion", func(ctx context.Context, result error, left int) {
		w := newWorld(ctx)
		Expect(w.up(ctx, found)).To(Succeed())
		w.Config.Bastion.KeepOnFailure = true
		err := diagnose.Each(ctx, w.Config, 0, func(context.Context, bootstrap.Machine, *sshtarget.Conn) error { return result })
		Expect(errors.Is(err, result)).To(BeTrue(), "got %v", err)
		Expect(bastion.List(ctx, w.Client, "")).To(HaveLen(left))
	}, Entry("after a failure", errors.New("no"), 1), Entry("not after a success", nil, 0))
})
