package diagnose_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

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
