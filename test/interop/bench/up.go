package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/interop/lab"
)

// up measures all of "gardenboot up" for a Shoot on an empty cluster, and then
// again when all is done. The second run finds the first one's Bastion.
func (b *bench) up(ctx context.Context) (err error) {
	first, again := &row{Work: "All of up on provider-local"}, &row{Work: "All of up again"}
	if b.quick || !b.wants(first) {
		return nil
	}
	b.rows = append(b.rows, again)
	l, err := lab.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	for _, r := range []*row{first, again} {
		var run upRun
		result, runErr := run.measure(ctx, l)
		if runErr != nil {
			return fmt.Errorf("%s: %w", r.Work, runErr)
		}
		defer func() { err = errors.Join(err, result.Connector.Close(ctx)) }()
		r.add(ours, []time.Duration{run.total}, median)
		r.Notes = run.slowTasks
		if r == first {
			r.Verdicts = []verdict{{fmt.Sprintf("at most 2 s in which no controller is awaited (%.2f s)", run.own.Seconds()), run.own <= 2*time.Second}}
		} else {
			r.Verdicts = []verdict{
				{"at most 2 s", run.total <= 2*time.Second},
				{fmt.Sprintf("no write but to the Bastion %q", run.writes), len(run.writes) == 0},
			}
		}
	}
	return nil
}

// upRun watches one run. It counts as waiting for a controller while it has a watch
// open, while the Bastion comes up, and while init runs.
type upRun struct {
	mu        sync.Mutex
	waits     int       // under way
	busySince time.Time // when the last of them ended

	total, own time.Duration
	slowTasks  []string
	writes     []string
}

func (u *upRun) measure(ctx context.Context, l *lab.Lab) (*handover.Result, error) {
	began := time.Now()
	u.busySince = began
	config, err := shoot.Load(ctx, os.DirFS(l.ConfigDir))
	if err != nil {
		return nil, err
	}
	config.RESTConfig = rest.CopyConfig(l.Config)
	config.RESTConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return watchedTransport{next, u} })
	config.Handover.Bootstrap.Bastion = &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix(l.Ingress)}}
	config.Handover.Bootstrap.Observer = u.observe
	result, err := shoot.Run(ctx, config)
	u.beginWait() // which ends the last stretch of our own
	u.total = time.Since(began)
	return result, err
}

func (u *upRun) beginWait() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.waits++; u.waits == 1 {
		u.own += time.Since(u.busySince)
	}
}

func (u *upRun) endWait() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waits--
	u.busySince = time.Now()
}

func (u *upRun) observe(e flow.Event) {
	waits := e.Task == "Log in to bastion" || e.Task == "Run init"
	switch {
	case e.Kind == flow.TaskStarted && waits:
		u.beginWait()
	case e.Kind == flow.TaskEnded && waits:
		u.endWait()
	}
	if e.Kind == flow.TaskEnded && e.Elapsed >= 100*time.Millisecond {
		u.slowTasks = append(u.slowTasks, fmt.Sprintf("%s %d", e.Task, e.Elapsed.Milliseconds()))
	}
}

type watchedTransport struct {
	next http.RoundTripper
	run  *upRun
}

func (t watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case strings.Contains(request.URL.Path, "/bastions"): // it is watched for as long as it is in use
	case request.URL.Query().Has("watch"):
		t.run.beginWait()
		context.AfterFunc(request.Context(), t.run.endWait)
	case request.Method != http.MethodGet:
		t.run.mu.Lock()
		t.run.writes = append(t.run.writes, request.Method+" "+request.URL.Path)
		t.run.mu.Unlock()
	}
	return t.next.RoundTrip(request)
}
