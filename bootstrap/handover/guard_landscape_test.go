package handover_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

var _ = It("On the landscape, a tear-down sees what a failed init has left on the machine", Label("real", "namespaces"), func(ctx context.Context) {
	land, err := landscape.Start(ctx, landscape.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(land.Close)
	s := newSite(ctx, land, 1)
	c := s.config()
	c.Init.Before = []handover.Task{shellTask("Break init", "touch "+landscape.FailInit)}
	Expect(handover.Run(ctx, c)).Error().To(MatchError(handover.ErrInitFailed))
	destroy := func() error {
		return handover.Destroy(ctx, c.Bootstrap.Client, s.shoot.Namespace, handover.DestroyOptions{
			Confirm: func(context.Context, []string) error { return nil },
			Login: func(_ context.Context, machines *bootstrap.Config) error {
				machines.Bastion = c.Bootstrap.Bastion
				return nil
			},
		})
	}

	host := s.chosen(ctx).Host
	for _, left := range []struct{ make, remove, want string }{
		{"touch /etc/kubernetes/admin.conf", "rm /etc/kubernetes/admin.conf", "admin.conf exists"},
		{"mkdir -p /etc/kubernetes/manifests; touch /etc/kubernetes/manifests/etcd.yaml", "rm /etc/kubernetes/manifests/etcd.yaml", "static Pod"},
		{`printf '#!/bin/sh\ntouch /tmp/up; while [ -e /tmp/up ]; do sleep 0.05; done; touch /tmp/down\n' >/opt/bin/kube-apiserver
			chmod +x /opt/bin/kube-apiserver
			setsid /opt/bin/kube-apiserver </dev/null >/dev/null 2>&1 &
			until [ -e /tmp/up ]; do sleep 0.05; done`, "rm /tmp/up; until [ -e /tmp/down ]; do sleep 0.05; done", "kube-apiserver is running"},
	} {
		Expect(host.Run(ctx, left.make)).Error().NotTo(HaveOccurred())
		Expect(destroy()).To(And(MatchError(handover.ErrClusterOwnsMachines), MatchError(ContainSubstring(left.want))))
		Expect(host.Run(ctx, left.remove)).Error().NotTo(HaveOccurred())
	}
	Expect(destroy()).To(Succeed())
	Expect(s.shoot.Cloud.Running()).To(BeZero())
})
