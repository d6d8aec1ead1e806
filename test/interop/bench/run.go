package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/watch"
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

// wholeRun measures how long after the slowest boot Run returns, and how much of
// that comes after both the last login and the Worker's status. An Attach to the
// same machines, once they are up, shows what the logins alone take.
func (b *bench) wholeRun(ctx context.Context, r *row, bootDelay func(round int) time.Duration) error {
	if !b.wants(r) {
		return nil
	}
	var afterBoot, idle, logins []time.Duration
	err := withLandscape(ctx, landscape.Options{}, func(l *landscape.Landscape) error {
		for round := range b.rounds {
			o := landscape.ShootOptions{RoundTrip: far, BootDelay: bootDelay(round)}
			err := withShoot(ctx, l, o, func(shoot *landscape.Shoot) error {
				t, err := runOnce(ctx, shoot)
				afterBoot, logins = append(afterBoot, t.returned.Sub(t.booted)), append(logins, t.attach)
				idle = append(idle, min(t.returned.Sub(t.loggedIn), t.returned.Sub(t.worker.succeeded)))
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
	worst := slices.Max(idle).Seconds()
	r.Verdicts = append(r.Verdicts, verdict{fmt.Sprintf("at most 0.2 s beyond the last login or the Worker's status (worst run: %.2f s)", worst), worst <= 0.2})
	return nil
}

type runTimes struct {
	worker                     reconciled
	booted, loggedIn, returned time.Time
	attach                     time.Duration
}

func runOnce(ctx context.Context, shoot *landscape.Shoot) (t runTimes, err error) {
	config := bootstrap.Config{
		Client:  shoot.Client,
		Worker:  shoot.Worker(landscape.Pool{Name: "cp", Machines: controlPlane}),
		Bastion: &bastion.Options{Ingress: []netip.Prefix{shoot.Ingress}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
	}
	watcher, watching := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(watching)
	defer stop()
	var booted time.Time
	watcher.Go(func() (err error) {
		booted, err = slowestBoot(watching, shoot)
		return err
	})
	worker := watchStatus(watching, shoot.Client, &extensionsv1alpha1.WorkerList{}, shoot.Namespace)
	var loggedIn atomic.Pointer[time.Time]
	log := funcr.New(func(_, line string) {
		if strings.Contains(line, "Logged in over SSH") {
			loggedIn.Store(new(time.Now()))
		}
	}, funcr.Options{Verbosity: 1})

	conn, err := bootstrap.Run(logr.NewContext(ctx, log), config)
	t.returned = time.Now()
	if err != nil {
		return t, err
	}
	defer func() { err = errors.Join(err, conn.Disconnect()) }()
	if loggedIn.Load() == nil {
		return t, errors.New("no login was logged")
	}
	t.worker, err = worker()
	if err := errors.Join(err, watcher.Wait()); err != nil {
		return t, err
	}
	t.booted, t.loggedIn = booted, *loggedIn.Load()
	began := time.Now()
	again, err := bootstrap.Attach(ctx, config)
	if err != nil {
		return t, err
	}
	t.attach = time.Since(began)
	return t, again.Disconnect()
}

// reconciled says when an extension resource was created, and when it succeeded.
type reconciled struct{ created, succeeded time.Time }

// watchStatus follows the next object of a kind. The result waits for its success.
func watchStatus(ctx context.Context, c client.WithWatch, kind client.ObjectList, namespace string) func() (reconciled, error) {
	events, err := c.Watch(ctx, kind, client.InNamespace(namespace))
	if err != nil {
		return func() (reconciled, error) { return reconciled{}, err }
	}
	var (
		r        reconciled
		watching errgroup.Group
	)
	watching.Go(func() error {
		defer events.Stop()
		for event := range events.ResultChan() {
			if event.Type == watch.Added {
				r.created = time.Now()
			}
			if obj, ok := event.Object.(client.Object); ok && health.CheckExtensionObject(obj) == nil {
				r.succeeded = time.Now()
				return nil
			}
		}
		return fmt.Errorf("the watch on %T has ended", kind)
	})
	return func() (reconciled, error) {
		err := watching.Wait()
		return r, err
	}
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
