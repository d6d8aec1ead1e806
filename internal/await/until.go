package await

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
)

const (
	pollEvery   = 500 * time.Millisecond // while a watch is down
	relistEvery = 3 * time.Second        // a watch can go silent without closing
	lookGap     = 25 * time.Millisecond  // makes a burst of events one look
	hintAfter   = 10 * time.Second
)

// Wait describes one wait.
type Wait struct {
	// Object names what is awaited, for errors.
	Object string
	// Timeout bounds the wait; zero leaves that to the context.
	Timeout time.Duration
	// Watch lists the kinds whose changes can end the wait.
	Watch []Source
	// HintAfter is how long a hint must stand before it joins the status
	// line; zero means 10 s. Errors carry it from the start.
	HintAfter time.Duration
}

// Source is a kind to watch.
type Source struct {
	// List is an empty list of the kind.
	List client.ObjectList
	// Namespace and Name narrow the watch; empty means all.
	Namespace, Name string
}

// State is what one look at the cluster found.
type State struct {
	// Done ends the wait with success.
	Done bool
	// Phase, LastError and Hint become the status line and a [WaitError]'s
	// fields.
	Phase, LastError, Hint string
	// Codes classify LastError.
	Codes []gardencorev1beta1.ErrorCode
}

func (s State) line() string {
	line := s.Phase
	if s.LastError != "" {
		if line != "" {
			line += "; "
		}
		line += "last error: " + s.LastError
	}
	if len(s.Codes) > 0 {
		line += fmt.Sprintf(" %s", s.Codes)
	}
	if s.Hint != "" {
		line += " (" + s.Hint + ")"
	}
	return oneLine(line)
}

// Until calls look until it reports Done: at once, after each change of a
// watched kind, and every few seconds. A client that cannot watch is polled.
//
// look should read with [Get] and [List]. Their errors go to the status line,
// unless the kind is missing or the request is denied. That, any other error
// from look, and the end of the time give a [*WaitError].
func Until(ctx context.Context, c client.Reader, w Wait, look func(context.Context) (State, error)) error {
	started := time.Now()
	if w.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.Timeout)
		defer cancel()
	}
	alarm := startAlarm(ctx, c, w.Watch)
	defer alarm.stop()

	var (
		health     outage
		read, seen State // the last successful look, and that with the last failure
		status     = statusLine{hintAfter: cmp.Or(w.HintAfter, hintAfter)}
	)
	fail := func(err error) error {
		return &WaitError{
			Object: w.Object, Phase: seen.Phase, LastError: seen.LastError, Hint: seen.Hint,
			Waited: time.Since(started), Err: err, codes: seen.Codes,
		}
	}
	for ctx.Err() == nil {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		state, err := look(attempt)
		cancel()
		switch {
		case err == nil && state.Done:
			return nil
		case err == nil:
			read, seen = state, state
		case ctx.Err() != nil:
			return fail(ended(ctx))
		case health.explains(err) || mayPass(err):
			seen = State{Phase: read.Phase, LastError: err.Error(), Codes: read.Codes}
			if read.LastError != "" {
				seen.LastError = read.LastError + "; then: " + seen.LastError
			}
		default:
			seen = state
			return fail(err)
		}
		status.show(ctx, seen)
		alarm.sleep(ctx, err != nil)
	}
	return fail(ended(ctx))
}

// mayPass reports whether err is a failed request that is not known to be final.
func mayPass(err error) bool {
	var request *RequestError
	return errors.As(err, &request) && !denied(err) && !runtime.IsNotRegisteredError(request.Err) &&
		!apierrors.IsNotFound(err) && !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err)
}

// statusLine reports changes only, and holds back a hint until it is likely.
type statusLine struct {
	hintAfter   time.Duration
	shown, hint string
	hintSince   time.Time
}

func (l *statusLine) show(ctx context.Context, s State) {
	if s.Hint != l.hint {
		l.hint, l.hintSince = s.Hint, time.Now()
	}
	if time.Since(l.hintSince) < l.hintAfter {
		s.Hint = ""
	}
	if line := s.line(); line != l.shown {
		l.shown = line
		flow.Status(ctx, line)
		logr.FromContextOrDiscard(ctx).V(1).Info("Waiting", "status", line)
	}
}

// alarm turns watches into wake-ups. It never looks into an event, so a lost
// one costs time and nothing else.
type alarm struct {
	wake chan struct{}
	down atomic.Int32 // sources without an open watch
	stop func()
}

func startAlarm(ctx context.Context, c client.Reader, sources []Source) *alarm {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	a := &alarm{wake: make(chan struct{}, 1), stop: func() { cancel(); running.Wait() }}
	watcher, ok := c.(client.WithWatch)
	if !ok || len(sources) == 0 {
		a.down.Add(1)
		return a
	}
	for _, source := range sources {
		a.down.Add(1)
		running.Go(func() { a.follow(ctx, watcher, source) })
	}
	return a
}

func (a *alarm) follow(ctx context.Context, c client.WithWatch, source Source) {
	opts := []client.ListOption{client.InNamespace(source.Namespace)}
	if source.Name != "" {
		opts = append(opts, client.MatchingFields{"metadata.name": source.Name})
	}
	for ctx.Err() == nil {
		w, err := c.Watch(ctx, source.List, opts...)
		if err != nil {
			logr.FromContextOrDiscard(ctx).V(1).Info("Cannot watch, polling", "kind", Kind(source.List), "reason", err.Error())
			Sleep(ctx, relistEvery)
			continue
		}
		a.down.Add(-1)
		a.ring() // for what changed before the watch was open
		a.drain(ctx, w)
		a.down.Add(1)
		a.ring()
		Sleep(ctx, pollEvery)
	}
}

// drain reads every event at once: the fake client panics on a full channel.
func (a *alarm) drain(ctx context.Context, w watch.Interface) {
	defer w.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event, open := <-w.ResultChan():
			if !open || event.Type == watch.Error {
				return
			}
			a.ring()
		}
	}
}

func (a *alarm) ring() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *alarm) sleep(ctx context.Context, lookFailed bool) {
	Sleep(ctx, lookGap)
	pause := relistEvery
	if lookFailed || a.down.Load() > 0 {
		pause = pollEvery
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-a.wake:
	}
}
