package bastion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// unlistedTimeout limits the login of a guest whose ranges are not in the
// Bastion's ingress. We still try, since some providers admit everyone.
const unlistedTimeout = 30 * time.Second

// errMoved ends a login because the Bastion has got another address.
var errMoved = errors.New("the Bastion's address has changed")

// Wait returns when we are logged in to the bastion and have verified its host
// key. On a cloud, that is some time after the resource says Succeeded. While
// the bastion boots it may still have the host key of its image; Wait refuses
// that key and tries again.
//
// It gives up after [Options.Timeout], when an error code for authentication,
// quota or configuration has lasted 30 s, and with [ErrGone] if the
// Bastion is deleted. To learn what it last saw, use errors.As with a
// *bootstrap.WaitError.
//
// It gives up sooner if the extension cannot find the Shoot's network, as on
// OpenStack and AWS after gardenadm init.
//
// Without an earlier Deploy, Wait logs in to the Bastion that another run has
// deployed. After Disconnect it logs in again.
//
// From Wait until Disconnect or Close, a run that has called Deploy watches the
// Bastion, to tell others that it still needs it.
func (b *Bastion) Wait(ctx context.Context) error {
	var (
		d        *deployment
		existing *link
		session  context.Context
	)
	b.locked(func() { b.visited, d, existing, session = true, b.deployed, b.link, b.session })
	if existing != nil && existing.deployment.sameAs(d) {
		if _, gone := b.reread(ctx, existing.deployment); gone == nil {
			return nil
		}
	}

	ctx, cancel := context.WithTimeout(ctx, b.options.Timeout)
	defer cancel()
	defer context.AfterFunc(session, cancel)()

	var seen atomic.Bool
	stopAnswering := b.keepAnswering(session, &seen)
	fresh, err := b.connect(ctx, d)
	if err == nil {
		seen.Store(true)
		fresh.stopAnswering = stopAnswering
	} else {
		stopAnswering()
	}
	unused := fresh
	b.locked(func() {
		switch {
		case session.Err() != nil:
			err = fmt.Errorf("wait for %s: %w", b.name(), net.ErrClosed)
		case err == nil && (b.link == nil || !b.link.deployment.sameAs(fresh.deployment)):
			unused, b.link, b.closed = b.link, fresh, false
		}
	})
	if unused != nil {
		unused.close()
	}
	return err
}

// sameAs reports whether other is the same Bastion as d, or nil.
func (d *deployment) sameAs(other *deployment) bool {
	return other == nil || d.obj.UID == other.obj.UID && d.keys.client.in(other.obj)
}

// lost returns ErrGone unless obj is still the Bastion that d stands for.
func (d *deployment) lost(obj *extensionsv1alpha1.Bastion) error {
	switch {
	case obj.UID != d.obj.UID || !d.keys.client.in(obj):
		return fmt.Errorf("%w: another run has replaced it", ErrGone)
	case obj.DeletionTimestamp != nil:
		return fmt.Errorf("%w: it is being deleted", ErrGone)
	}
	return nil
}

func (b *Bastion) connect(ctx context.Context, d *deployment) (*link, error) {
	if d == nil {
		stored, err := readDeployment(ctx, b.client, b.key)
		if err != nil {
			return nil, err
		}
		d = stored
	}
	for {
		obj, err := b.waitForAddress(ctx, d)
		if errors.Is(err, errCannotBeMade) {
			b.keepOnFailure.Store(false) // it would be of no use to a rerun
			return nil, withoutBastion(err, d.obj.Spec.Type)
		} else if err != nil {
			return nil, err
		}
		conn, err := b.login(ctx, d, obj)
		if err == nil {
			return &link{deployment: d, conn: conn, checking: semaphore.NewWeighted(1)}, nil
		}
		if !errors.Is(err, errMoved) {
			return nil, err
		}
	}
}

func (b *Bastion) waitForAddress(ctx context.Context, d *deployment) (*extensionsv1alpha1.Bastion, error) {
	obj := d.obj.DeepCopy()
	check := extension.Check(b.client, obj, d.since)
	deadEnd := deadEndTimer{DeadEnd: cloud.Of(obj.Spec.Type).Bastion.CannotBeMade}
	return obj, await.Until(ctx, b.client, extension.WaitFor(b.client, obj, 0), func(ctx context.Context) (await.State, error) {
		state, err := check(ctx)
		if errors.Is(err, extension.ErrGone) {
			return state, ErrGone
		}
		if err != nil && !errors.Is(err, extension.ErrFailed) {
			return state, err
		}
		if lost := d.lost(obj); lost != nil {
			return await.State{}, lost
		}
		switch hasAddress := len(hostsOf(obj)) > 0; {
		case hasAddress && keepingOf(obj) == irreplaceable:
			return await.State{Done: true}, nil // its VM runs, although every reconcile fails
		case deadEnd.reached(obj, state.LastError):
			return state, errCannotBeMade
		case state.Done && !hasAddress:
			state.Done, state.Hint = false, "status.ingress has no usable IP address or host name"
		}
		return state, err
	})
}

// login tries until sshd lets us in. It rereads the resource meanwhile,
// since a deleted bastion looks just like one that is slow to boot.
func (b *Bastion) login(ctx context.Context, d *deployment, obj *extensionsv1alpha1.Bastion) (*sshtarget.Conn, error) {
	target, config, err := b.endpoint(d, obj)
	if err != nil {
		return nil, err
	}
	started, phase := time.Now(), "logging in at "+target.Addrs[0]
	flow.Status(ctx, phase)

	loginCtx, stop := await.CancelOnError(ctx, checkEvery, func(ctx context.Context) error {
		now, gone := b.reread(ctx, d)
		if gone == nil && now != nil && !slices.Equal(hostsOf(now), hostsOf(obj)) {
			return errMoved
		}
		return gone
	})
	defer stop()
	if !overlap(ingressOf(obj), b.options.Ingress) {
		var cancel context.CancelFunc
		loginCtx, cancel = context.WithTimeout(loginCtx, unlistedTimeout)
		defer cancel()
	}
	conn, err := sshtarget.Wait(loginCtx, target, config)
	if err == nil {
		return conn, nil
	}
	failure := &await.WaitError{Object: b.name(), Phase: phase, Waited: time.Since(started), Err: err}
	switch cause := context.Cause(loginCtx); {
	case errors.Is(cause, ErrGone), errors.Is(cause, errMoved):
		failure.Err = cause
	case errors.Is(loginCtx.Err(), context.DeadlineExceeded):
		failure.Hint = fmt.Sprintf("it admits only %s: do you connect from there, and has its user data run?", ingressOf(obj))
	}
	return nil, failure
}

func (b *Bastion) endpoint(d *deployment, obj *extensionsv1alpha1.Bastion) (sshtarget.Target, sshtarget.Config, error) {
	config := sshtarget.Config{Signers: []ssh.Signer{d.keys.client.Signer}, HostKeys: b.options.HostKeys, Via: b.options.Via}
	if d.keys.host.in(obj) {
		config.HostKeys = sshtarget.Pinned(d.keys.host.PublicKey())
	}
	if config.HostKeys == nil {
		return sshtarget.Target{}, config, flow.Permanent(fmt.Errorf("wait for %s: it has no host key of ours; %w", b.name(),
			errs.GoOrTool("set Options.HostKeys, or call Deploy to replace it", "remove it with: gardenboot down")))
	}
	config.User, config.Port = loginOf(obj)
	config.Port = cmp.Or(b.options.Port, config.Port)

	// The UID is in the name because the next Bastion has another host key.
	target := sshtarget.Target{Name: strings.TrimSuffix(fmt.Sprintf("bastion.%s.%s.%s", obj.Namespace, obj.Name, obj.UID), ".")}
	for _, host := range hostsOf(obj) {
		target.Addrs = append(target.Addrs, net.JoinHostPort(host, strconv.Itoa(config.Port)))
	}
	return target, config, nil
}

// hostsOf returns the Bastion's addresses, best first. What is neither an IP
// address nor a host name is left out, since it may end up in an ssh_config.
func hostsOf(obj *extensionsv1alpha1.Bastion) []string {
	if obj.Status.Ingress == nil {
		return nil
	}
	var hosts []string
	for _, host := range []string{obj.Status.Ingress.IP, obj.Status.Ingress.Hostname} {
		addr, err := netip.ParseAddr(host)
		isName := len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))) == 0
		if isName || err == nil && addr.Zone() == "" {
			hosts = append(hosts, host)
		}
	}
	return slices.Compact(hosts)
}

// loginOf returns the SSH user and port that the holder recorded on obj, or the
// defaults.
func loginOf(obj *extensionsv1alpha1.Bastion) (user string, port int) {
	user, port = defaultUser, defaultPort
	if recorded := obj.Annotations[annotationUser]; userName.MatchString(recorded) {
		user = recorded
	}
	if recorded, err := strconv.ParseUint(obj.Annotations[annotationPort], 10, 16); err == nil && recorded > 0 {
		port = int(recorded)
	}
	return user, port
}
