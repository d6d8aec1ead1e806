package handover_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

var _ = It("On the landscape, init succeeds although the disk has no room for its output", Label("real", "namespaces", "root"), func(ctx context.Context) {
	land, err := landscape.Start(ctx, landscape.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(land.Close)
	s := newSite(ctx, land, 1)
	c := s.config()
	// The job's own files take both pages.
	c.Init.Before = []handover.Task{shellTask("Leave no room", `mkdir -p /var/lib/gardenboot/jobs &&
		mount -n -t tmpfs -o size=$((2 * $(getconf PAGESIZE))) tmpfs /var/lib/gardenboot/jobs`)}
	result, err := handover.Run(ctx, c)
	Expect(err).NotTo(HaveOccurred())
	defer func() { Expect(result.Connector.Close(ctx)).To(Succeed()) }()
	Expect(s.chosen(ctx).Host.Run(ctx, "cat /var/lib/gardenboot/jobs/v1/*/exit")).To(Equal("0\nincomplete\n"))
})
