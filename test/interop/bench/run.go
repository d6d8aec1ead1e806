package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

const controlPlane = 3

func (b *bench) wholeRuns(ctx context.Context) error {
	// Boots of several lengths end at several points between our retries.
	staggered := func(round int) time.Duration { return time.Second + time.Duration(round)*730*time.Millisecond }
	if err := b.wholeRun(ctx, newRow("From the slowest boot to Run's return", far), staggered); err != nil {
		return err
	}
	return b.wholeRun(ctx, newRow("The same, if a boot takes no time", far), func(int) time.Duration { return 0 })
}

// wholeRun measures how long after the slowest boot Run returns. An Attach to
// the same machines, once they are up, stands for the logins.
func (b *bench) wholeRun(ctx context.Context, r *row, bootDelay func(round int) time.Duration) error {
	if !b.wants(r) {
		return nil
	}
	var afterBoot, logins []time.Duration
	err := withLandscape(ctx, landscape.Options{}, func(l *landscape.Landscape) error {
		for round := range b.rounds {
			o := landscape.ShootOptions{RoundTrip: far, BootDelay: bootDelay(round)}
			err := withShoot(ctx, l, o, func(shoot *landscape.Shoot) error {
				late, login, err := runOnce(ctx, shoot)
				afterBoot, logins = append(afterBoot, late), append(logins, login)
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", r.title(), err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.add(ours, afterBoot, median)
	r.add("the logins alone", logins, median)
	worst := slices.Max(afterBoot).Seconds() - r.Results[1].Typical
	r.Verdicts = append(r.Verdicts, verdict{fmt.Sprintf("at most 1 s beyond the logins (worst run: %.2f s)", worst), worst <= 1})
	return nil
}

func runOnce(ctx context.Context, shoot *landscape.Shoot) (afterBoot, logins time.Duration, err error) {
	config := bootstrap.Config{
		Client:  shoot.Client,
		Worker:  shoot.Worker(landscape.Pool{Name: "cp", Machines: controlPlane}),
		Bastion: &bastion.Options{Ingress: []netip.Prefix{shoot.Ingress}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
	}
	var booted time.Time
	watcher, watching := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(watching)
	defer stop()
	watcher.Go(func() (err error) {
		booted, err = slowestBoot(watching, shoot)
		return err
	})
	conn, err := bootstrap.Run(ctx, config)
	returned := time.Now()
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, conn.Disconnect()) }()
	if err := watcher.Wait(); err != nil {
		return 0, 0, err
	}
	began := time.Now()
	again, err := bootstrap.Attach(ctx, config)
	if err != nil {
		return 0, 0, err
	}
	return returned.Sub(booted), time.Since(began), again.Disconnect()
}

func slowestBoot(ctx context.Context, shoot *landscape.Shoot) (time.Time, error) {
	var vms []*cloud.VM
	for ; len(vms) <= controlPlane; time.Sleep(100 * time.Millisecond) {
		var (
			machines machinev1alpha1.MachineList
			bastions extensionsv1alpha1.BastionList
		)
		here := client.InNamespace(shoot.Namespace)
		if err := errors.Join(shoot.Client.List(ctx, &machines, here), shoot.Client.List(ctx, &bastions, here)); err != nil {
			return time.Time{}, err
		}
		vms = nil
		for _, machine := range machines.Items {
			vms = append(vms, shoot.Cloud.Machine(machine.Name))
		}
		for _, bastion := range bastions.Items {
			vms = append(vms, shoot.Cloud.Bastion(bastion.Name))
		}
		vms = slices.DeleteFunc(vms, func(vm *cloud.VM) bool { return vm == nil })
	}
	for _, vm := range vms {
		if err := vm.WaitBooted(ctx); err != nil {
			return time.Time{}, err
		}
	}
	return time.Now(), nil
}
