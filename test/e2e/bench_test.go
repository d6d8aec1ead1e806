package e2e_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/landscape"
	"github.com/gardenboot/gardenboot/internal/landscape/cloud"
)

// BenchmarkRun reports how long Run takes, logins included, after the last of
// three machines and the bastion has booted, and after the Worker is ready too.
func BenchmarkRun(b *testing.B) {
	if testing.Short() {
		b.Skip("needs the landscape")
	}
	g, ctx := NewWithT(b), b.Context()
	l, err := landscape.Start(ctx, landscape.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	defer l.Close()

	for _, delay := range []time.Duration{0, 8 * time.Second} {
		b.Run(fmt.Sprint("boot=", delay), func(b *testing.B) {
			g := NewWithT(b)
			var afterBoot, afterBoth, worst time.Duration
			for b.Loop() {
				shoot, err := l.NewShoot(ctx, landscape.ShootOptions{BootDelay: delay})
				g.Expect(err).NotTo(HaveOccurred())
				var (
					booted, ready time.Time
					watching      sync.WaitGroup
				)
				watching.Go(func() { booted = slowestBoot(ctx, shoot, 3) })
				config := configFor(shoot, landscape.Pool{Name: "cp", Machines: 3})
				config.Observer = func(e flow.Event) {
					if e.Kind == flow.TaskEnded && e.Task == "Wait for Worker" {
						ready = e.Time
					}
				}
				conn, err := bootstrap.Run(ctx, config)
				ended := time.Now()
				g.Expect(err).NotTo(HaveOccurred())
				watching.Wait()
				afterBoot, worst = afterBoot+ended.Sub(booted), max(worst, ended.Sub(booted))
				afterBoth += min(ended.Sub(booted), ended.Sub(ready))
				g.Expect(conn.Disconnect()).To(Succeed())
				g.Expect(shoot.Close()).To(Succeed())
			}
			b.ReportMetric(afterBoot.Seconds()/float64(b.N), "s-after-boot")
			b.ReportMetric(worst.Seconds(), "s-after-boot-max")
			b.ReportMetric(afterBoth.Seconds()/float64(b.N), "s-after-boot-and-worker")
		})
	}
}

func slowestBoot(ctx context.Context, shoot *landscape.Shoot, machines int) time.Time {
	for ctx.Err() == nil && shoot.Cloud.Running() != (cloud.Counts{Machines: machines, Bastions: 1}) {
		time.Sleep(10 * time.Millisecond)
	}
	var list machinev1alpha1.MachineList
	_ = shoot.Client.List(ctx, &list, client.InNamespace(shoot.Namespace))
	vms := []*cloud.VM{shoot.Cloud.Bastion(shoot.Name)}
	for _, m := range list.Items {
		vms = append(vms, shoot.Cloud.Machine(m.Name))
	}
	for _, vm := range vms {
		if vm != nil {
			_ = vm.WaitBooted(ctx)
		}
	}
	return time.Now()
}
