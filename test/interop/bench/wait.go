package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	v1beta1constants "github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component"
	gardenerbastion "github.com/gardener/gardener/pkg/component/extensions/bastion"
	gardenerworker "github.com/gardener/gardener/pkg/component/extensions/worker"
	fakesecrets "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// The statuses are written at moments spread evenly over Gardener's interval.
const (
	pollInterval = 5 * time.Second
	moments      = 5
)

// awaited is a deployed object that has no status yet.
type awaited struct {
	object extensionsv1alpha1.Object
	wait   step
	extend func() // the status, beyond the last operation
	tidy   step
}

type deployer func(ctx context.Context, shoot *landscape.Shoot, who, name string) (awaited, error)

func (b *bench) waiters(ctx context.Context) error {
	for _, kind := range []struct {
		work   string
		deploy deployer
	}{{"From a Worker's status to Wait's return (mean)", deployWorker}, {"From a Bastion's status to the login (mean)", deployBastion}} {
		r := &row{Work: kind.work}
		if !b.wants(r) {
			continue
		}
		err := withLandscape(ctx, landscape.Options{NoReconcilers: true}, func(l *landscape.Landscape) error {
			return withShoot(ctx, l, landscape.ShootOptions{}, func(shoot *landscape.Shoot) error { return measureWaits(ctx, r, shoot, kind.deploy) })
		})
		if err != nil {
			return fmt.Errorf("%s: %w", r.title(), err)
		}
	}
	return nil
}

func withLandscape(ctx context.Context, o landscape.Options, use func(*landscape.Landscape) error) error {
	l, err := landscape.Start(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(use(l), l.Close())
}

func withShoot(ctx context.Context, l *landscape.Landscape, o landscape.ShootOptions, use func(*landscape.Shoot) error) error {
	shoot, err := l.NewShoot(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(use(shoot), shoot.Close())
}

func measureWaits(ctx context.Context, r *row, shoot *landscape.Shoot, deploy deployer) (err error) {
	who := []string{ours, gardener}
	waits := make([]awaited, len(who)*moments)
	for i := range waits {
		if waits[i], err = deploy(ctx, shoot, who[i/moments], fmt.Sprint(strings.ToLower(who[i/moments]), "-", i)); err != nil {
			return err
		}
	}
	written, returned := make([]time.Time, len(waits)), make([]time.Time, len(waits))
	all, waiting := errgroup.WithContext(ctx)
	for i, w := range waits {
		all.Go(func() error {
			defer func() { returned[i] = time.Now() }()
			return w.wait(waiting)
		})
		all.Go(func() (err error) {
			time.Sleep(time.Duration(2*(i%moments)+1) * pollInterval / (2 * moments))
			written[i], err = succeed(waiting, shoot.Client, w)
			return err
		})
	}
	err = all.Wait()
	took := make([]time.Duration, len(waits))
	for i, w := range waits {
		took[i], err = returned[i].Sub(written[i]), errors.Join(err, inOrder(w.tidy)(ctx))
	}
	r.add(ours, took[:moments], mean)
	r.add(gardener, took[moments:], mean)
	return err
}

// succeed plays the extension, and returns when it began to write the status.
func succeed(ctx context.Context, c client.Client, w awaited) (time.Time, error) {
	delete(w.object.GetAnnotations(), v1beta1constants.GardenerOperation)
	if err := c.Update(ctx, w.object); err != nil {
		return time.Time{}, err
	}
	status := w.object.GetExtensionStatus()
	status.SetObservedGeneration(w.object.GetGeneration())
	status.SetLastOperation(&gardencorev1beta1.LastOperation{
		Type: gardencorev1beta1.LastOperationTypeReconcile, State: gardencorev1beta1.LastOperationStateSucceeded, LastUpdateTime: metav1.Now(),
	})
	w.extend()
	began := time.Now()
	return began, c.Status().Update(ctx, w.object)
}

func deployWorker(ctx context.Context, shoot *landscape.Shoot, who, name string) (awaited, error) {
	object := shoot.Worker(landscape.Pool{Name: "cp", Machines: 1})
	object.Name = name
	worker, err := bootstrap.NewWorker(bootstrap.Config{Client: shoot.Client, Worker: object})
	if err != nil {
		return awaited{}, err
	}
	if err := worker.Deploy(ctx); err != nil {
		return awaited{}, err
	}
	w := awaited{object: object, wait: worker.Wait, extend: func() {}}
	if who == gardener {
		w.wait = gardenerworker.New(logr.Discard(), shoot.Client, &gardenerworker.Values{Name: name, Namespace: shoot.Namespace},
			gardenerworker.DefaultInterval, gardenerworker.DefaultSevereThreshold, gardenerworker.DefaultTimeout).Wait
	}
	return w, shoot.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
}

// deployBastion also boots a host with the Bastion's user data, ahead of the wait.
func deployBastion(ctx context.Context, shoot *landscape.Shoot, who, name string) (awaited, error) {
	own, err := bastion.New(shoot.Client, bastion.Options{Name: name, Namespace: shoot.Namespace, Type: landscape.Type, Ingress: []netip.Prefix{shoot.Ingress}})
	if err != nil {
		return awaited{}, err
	}
	var waiter component.DeployWaiter = own
	if who == gardener {
		waiter = gardenerbastion.New(logr.Discard(), shoot.Client, fakesecrets.New(shoot.Client, shoot.Namespace), &gardenerbastion.Values{
			Name: name, Namespace: shoot.Namespace, Provider: landscape.Type, IngressCIDRs: []string{shoot.Ingress.String()},
		})
	}
	if err := waiter.Deploy(ctx); err != nil {
		return awaited{}, err
	}
	object := &extensionsv1alpha1.Bastion{}
	if err := shoot.Client.Get(ctx, client.ObjectKey{Namespace: shoot.Namespace, Name: name}, object); err != nil {
		return awaited{}, err
	}
	host, err := sandbox.StartHost(ctx, sandbox.HostOptions{NoUser: true})
	if err != nil {
		return awaited{}, err
	}
	_, err = host.Run(ctx, `exec bash -euc "$1"`, string(object.Spec.UserData))
	return awaited{
		object: object,
		wait:   waiter.Wait,
		extend: func() { object.Status.Ingress = &corev1.LoadBalancerIngress{IP: host.Addresses[0].IPv4.String()} },
		tidy:   func(ctx context.Context) error { return errors.Join(waiter.Destroy(ctx), host.Close()) },
	}, err
}
