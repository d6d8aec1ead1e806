package bastion

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// strangerTimeout bounds the login of a guest whose ranges the Bastion does not
// list. It is tried all the same, since some providers admit everyone.
const strangerTimeout = 30 * time.Second

// errMoved ends a login whose address is no longer the Bastion's.
var errMoved = errors.New("the Bastion's address has changed")

// Wait returns when we are logged in with a verified host key, which on a cloud
// is some time after the resource says Succeeded. While the bastion boots, the
// host key of its image is refused and the login is tried again.
//
// It gives up after [Options.Timeout], at once on an error code that no retry
// cures, and with [ErrGone] if the Bastion is deleted. Without Deploy it logs in
// to the Bastion that another run deployed, and after Disconnect it logs in anew.
// The error of a wait is the one that package bootstrap calls WaitError.
func (b *Bastion) Wait(ctx context.Context) error {
	var (
		d        *deployment
		existing *link
		hungUp   chan struct{}
	)
	b.update(func() { b.visited, d, existing, hungUp = true, b.deployed, b.link, b.hungUp })
	if existing != nil && existing.deployment.sameAs(d) {
		if b.check(ctx, existing); existing.gone.Err() == nil {
			return nil
		}
	}

	ctx, cancel := context.WithTimeout(ctx, b.options.Timeout)
	var helper sync.WaitGroup
	defer helper.Wait()
	defer cancel()
	helper.Go(func() {
		select {
		case <-hungUp:
			cancel()
		case <-ctx.Done():
		}
	})

	fresh, err := b.connect(ctx, d)
	spare := fresh
	b.update(func() {
		switch {
		case b.hungUp != hungUp:
			err = fmt.Errorf("wait for %s: %w", b.name(), net.ErrClosed)
		case err == nil && (b.link == nil || !b.link.deployment.sameAs(fresh.deployment)):
			spare, b.link, b.closed = b.link, fresh, false
		}
	})
	if spare != nil {
		_ = spare.conn.Close()
	}
	return err
}

// sameAs reports whether other, if there is one, is the same Bastion as d.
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
		var err error
		if d, err = readDeployment(ctx, b.client, b.key); err != nil {
			return nil, err
		}
	}
	for {
		obj, err := b.waitForAddress(ctx, d)
		if err != nil {
			return nil, err
		}
		conn, err := b.login(ctx, d, obj)
		if err == nil {
			return newLink(d, conn), nil
		}
		if !errors.Is(err, errMoved) {
			return nil, err
		}
	}
}

func (b *Bastion) wait() await.Wait {
	return await.Wait{Object: b.name(), Watch: extension.Watch(b.client, resourceAt(b.key))}
}

func (b *Bastion) waitForAddress(ctx context.Context, d *deployment) (*extensionsv1alpha1.Bastion, error) {
	obj := d.obj.DeepCopy()
	look, hidden := extension.Look(b.client, obj, d.since), hide(obj.Spec.UserData)
	return obj, await.Until(ctx, b.client, b.wait(), func(ctx context.Context) (await.State, error) {
		state, err := look(ctx)
		state.LastError = hidden.Replace(state.LastError)
		if errors.Is(err, extension.ErrGone) {
			return state, ErrGone
		}
		if err != nil && !errors.Is(err, extension.ErrFailed) {
			return state, err
		}
		if lost := d.lost(obj); lost != nil {
			return await.State{}, lost
		}
		if state.Done && len(hostsOf(obj)) == 0 {
			state.Done, state.Hint = false, "status.ingress has no usable IP address or host name"
		}
		return state, err
	})
}

// login tries until sshd lets us in. It keeps an eye on the resource meanwhile,
// since a deleted bastion looks just like one that is slow to boot.
func (b *Bastion) login(ctx context.Context, d *deployment, obj *extensionsv1alpha1.Bastion) (*sshtarget.Conn, error) {
	target, config, err := b.endpoint(d, obj)
	if err != nil {
		return nil, err
	}
	started, phase := time.Now(), "logging in at "+target.Addrs[0]
	hint := fmt.Sprintf("it admits only %s: do you connect from there, and has its user data run?", ingressOf(obj))
	flow.Status(ctx, phase)

	loginCtx, stop := context.WithCancelCause(ctx)
	var lookout sync.WaitGroup
	defer lookout.Wait()
	defer stop(nil)
	if !overlap(ingressOf(obj), b.options.Ingress) {
		var cancel context.CancelFunc
		loginCtx, cancel = context.WithTimeout(loginCtx, strangerTimeout)
		defer cancel()
	}
	lookout.Go(func() {
		if err := b.watchLogin(flow.WithStatus(loginCtx, nil), d, hostsOf(obj)); err != nil {
			stop(err)
		}
	})

	conn, err := sshtarget.Wait(loginCtx, target, config)
	if err == nil {
		return conn, nil
	}
	failure := &await.WaitError{Object: b.name(), Phase: phase, Waited: time.Since(started), Err: err}
	switch cause := context.Cause(loginCtx); {
	case errors.Is(cause, ErrGone), errors.Is(cause, errMoved):
		failure.Err = cause
	case errors.Is(loginCtx.Err(), context.DeadlineExceeded):
		failure.Hint = hint
	}
	return nil, failure
}

// watchLogin returns why the login is pointless, or nil if it cannot tell.
func (b *Bastion) watchLogin(ctx context.Context, d *deployment, hosts []string) (reason error) {
	_ = await.Until(ctx, b.client, b.wait(), func(ctx context.Context) (await.State, error) {
		obj := resourceAt(b.key)
		switch err := await.Get(ctx, b.client, obj); {
		case await.Absent(err):
			reason = ErrGone
		case err != nil:
			return await.State{}, err
		default:
			if reason = d.lost(obj); reason == nil && !slices.Equal(hostsOf(obj), hosts) {
				reason = errMoved
			}
		}
		return await.State{Done: reason != nil}, nil
	})
	return reason
}

func (b *Bastion) endpoint(d *deployment, obj *extensionsv1alpha1.Bastion) (sshtarget.Target, sshtarget.Config, error) {
	config := sshtarget.Config{Signers: []ssh.Signer{d.keys.client.Signer}, HostKeys: b.options.HostKeys, Via: b.options.Via}
	if d.keys.host.in(obj) {
		config.HostKeys = sshtarget.Pinned(d.keys.host.PublicKey())
	}
	if config.HostKeys == nil {
		return sshtarget.Target{}, config, fmt.Errorf("wait for %s: it has no host key of ours; set Options.HostKeys, or call Deploy to replace it", b.name())
	}
	config.User, config.Port = loginOf(obj)
	if b.options.Port != defaultPort {
		config.Port = b.options.Port
	}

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

// loginOf returns the user and port that obj's holder recorded.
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
