package await

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
)

const (
	pollEvery   = 500 * time.Millisecond // without a working watch
	relistEvery = 3 * time.Second        // with one, since it can go silent without closing
	minPause    = 25 * time.Millisecond  // so that a burst of events costs one read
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
	// HintAfter is how long a hint must stay the same before the status line
	// shows it; zero means 10 s. Errors carry it from the start.
	HintAfter time.Duration
}

// Source is a kind to watch.
type Source struct {
	// List is an empty list of the kind.
	List client.ObjectList
	// Namespace and Name narrow the watch; empty means all.
	Namespace, Name string
}

// State is what one check of the cluster found.
type State struct {
	// Done ends the wait with success.
	Done bool
	// Phase, LastError and Hint become the status line and a [WaitError]'s
	// fields.
	Phase, LastError, Hint string
	// Codes classify LastError.
	Codes []gardencorev1beta1.ErrorCode
}

// errorHeading matches words that only announce a cause, such as Gardener's "Error
// reconciling Bastion: " and those of a busy API server or of client-go. A status
// leaves them out, because a healthy run meets them too.
var errorHeading = regexp.MustCompile(`^Error \w+ing [\w ]+: |Internal error occurred: |rpc error: |stream error: |remote error: |` +
	`client rate limiter Wait returned an error: |(unexpected|stream) error when reading response body.*? Original error: `)

// line returns the state as a status line. An extension that is merely waiting for
// its cloud reports that as an error without a code. That is part of a healthy run,
// so the line does not call it an error.
func (s State) line() string {
	line := s.Phase
	switch {
	case len(s.Codes) == 0 && s.LastError != "":
		line = strings.Replace(line, " Error", " not done yet", 1) + "; last report: " + errorHeading.ReplaceAllString(s.LastError, "")
	case s.LastError != "":
		line += "; last error: " + s.LastError
	}
	line = strings.TrimPrefix(line, "; ")
	if len(s.Codes) > 0 {
		line += fmt.Sprintf(" %s", s.Codes)
	}
	if s.Hint != "" {
		line += " (" + s.Hint + ")"
	}
	return oneLine(line)
}

// Until calls check until it reports Done: at once, after each change of a
// watched kind, and every few seconds. A client that cannot watch is polled.
//
// check should read with [Get] and [List]. If such a read fails, Until shows
// the error with [flow.Status] and goes on. It gives up if the kind is missing,
// if the request or a certificate is refused, or if the client's dialer has
// marked the error as [flow.Permanent]. It then returns a [*WaitError], as it
// does after any other error from check and after a timeout.
func Until(ctx context.Context, c client.Reader, w Wait, check func(context.Context) (State, error)) error {
	started := time.Now()
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(w.Timeout, math.MaxInt64))
	defer cancel()

	changed, interval := make(chan struct{}, 1), pollEvery
	if watcher, ok := c.(client.WithWatch); ok {
		for _, source := range w.Watch {
			interval = relistEvery
			watches.Go(func() { source.notify(ctx, watcher, changed) })
		}
	}

	var (
		health   outage
		lastRead State // of the last check that succeeded
		seen     State // the same, with the error of a failed check since
		status   = statusLine{hintAfter: cmp.Or(w.HintAfter, hintAfter)}
	)
	fail := func(err error) error {
		return &WaitError{
			Object: w.Object, Phase: seen.Phase, LastError: seen.LastError, Hint: seen.Hint,
			Waited: time.Since(started), Err: err, codes: seen.Codes,
		}
	}
	for ctx.Err() == nil {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		state, err := check(attempt)
		cancel()
		state.LastError = hideKeys(state.LastError)
		pause, temporary := interval, err != nil && health.classify(err)
		switch {
		case err == nil && state.Done:
			return nil
		case err == nil:
			lastRead, seen = state, state
		case ctx.Err() != nil:
			return fail(errs.FromContext(ctx))
		case temporary || mayPass(err):
			pause, seen = pollEvery, State{Phase: lastRead.Phase, LastError: err.Error(), Codes: lastRead.Codes}
			if lastRead.LastError != "" {
				seen.LastError = lastRead.LastError + "; then: " + seen.LastError
			}
		default:
			seen = state
			return fail(err)
		}
		status.show(ctx, seen)
		Sleep(ctx, minPause)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
	return fail(errs.FromContext(ctx))
}

// CancelOnError calls check at an interval, and returns a context that is
// cancelled with the first error of check as its cause. Use it for an operation
// that can become pointless without noticing, such as a dial to a deleted VM.
// stop cancels the context and waits for a running check.
func CancelOnError(ctx context.Context, interval time.Duration, check func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	checking.Go(func() {
		cancel(wait.PollUntilContextCancel(ctx, interval, false, func(ctx context.Context) (bool, error) { return false, check(ctx) }))
	})
	return ctx, func() { cancel(nil); checking.Wait() }
}

// mayPass reports whether err comes from a request that may succeed if it is
// repeated. An error that we do not know counts as such.
func mayPass(err error) bool {
	var request *RequestError
	return errors.As(err, &request) && !flow.IsPermanent(err) && !denied(err) && !refusedByTLS(err) &&
		!runtime.IsNotRegisteredError(request.Err) && !apierrors.IsNotFound(err) && !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err)
}

// statusLine shows a state with flow.Status whenever it changes. It holds a
// hint back for hintAfter, since most hints would be wrong about an object that
// is only just starting.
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

// notify watches s and signals changed for each event. While it cannot watch,
// it signals every pollEvery. Until rereads the objects anyway and never looks
// at an event, so a lost event only delays it.
func (s Source) notify(ctx context.Context, c client.WithWatch, changed chan<- struct{}) {
	// signal must not block, since the fake client panics when a watch's channel
	// is full.
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	opts := []client.ListOption{client.InNamespace(s.Namespace)}
	if s.Name != "" {
		opts = append(opts, client.MatchingFields{"metadata.name": s.Name})
	}
	for ctx.Err() == nil {
		w, err := c.Watch(ctx, s.List, opts...)
		signal() // for what changed while no watch was open
		if err == nil {
			forEachEvent(ctx, w, signal)
		}
		Sleep(ctx, pollEvery)
	}
}

func forEachEvent(ctx context.Context, w watch.Interface, fn func()) {
	defer w.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event, open := <-w.ResultChan():
			if !open || event.Type == watch.Error {
				return
			}
			fn()
		}
	}
}
