package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	pollEvery = 2 * time.Second
	// waitingAtOnce is high, since workers keep their turn until a machine with a
	// kubeconfig has had one.
	waitingAtOnce = 1024
)

// Expect says how much of a cluster has to work. What is not expected is not asked for.
type Expect string

// Each value also expects what those below it do.
const (
	// ExpectAll is the default: every machine has a Node, and every Node and every pod
	// of the control plane is ready.
	ExpectAll Expect = "all"
	// ExpectReadyNode needs one Node that is ready.
	ExpectReadyNode Expect = "ready-node"
	// ExpectNode needs one Node, ready or not. That is what kubeadm init leaves,
	// until a network plugin is installed.
	ExpectNode Expect = "node"
	// ExpectAPIServer needs an API server, and all of them to be ready.
	ExpectAPIServer Expect = "api-server"
	// ExpectLogins needs the login to every machine.
	ExpectLogins Expect = "logins"
)

// Options say what is healthy. The zero value fits gardenadm and kubeadm, and asks once.
type Options struct {
	// Expect is how much has to work. Empty: [ExpectAll].
	Expect Expect
	// Kubeconfig is the admin kubeconfig's path on the machines. A machine that has
	// this file is expected to run an API server. Empty: /etc/kubernetes/admin.conf.
	Kubeconfig string
	// Wait is how long to ask again while something is unhealthy. A round of
	// questions that has begun by then has up to 30 s to end. Zero: ask once.
	Wait time.Duration
}

func (o Options) withDefaults() Options {
	o.Expect, o.Kubeconfig = cmp.Or(o.Expect, ExpectAll), cmp.Or(o.Kubeconfig, "/etc/kubernetes/admin.conf")
	return o
}

func (o Options) validate() error {
	known := []Expect{ExpectAll, ExpectReadyNode, ExpectNode, ExpectAPIServer, ExpectLogins}
	if !slices.Contains(known, o.Expect) {
		return fmt.Errorf("cannot expect %q of a cluster: choose one of %q", o.Expect, known)
	}
	return nil
}

// Check logs in to the machines of c, as [bootstrap.Each] does, and reports on
// their cluster. A login has as long as o.Wait, and at least 30 s.
//
// An unhealthy cluster is no error; see [Report.Err]. The error says that Check
// could not do its work, as with a wrong Config or a Bastion that does not open or
// go away. The Report then has what was seen all the same.
func Check(ctx context.Context, c bootstrap.Config, o Options) (Report, error) {
	o = o.withDefaults()
	if err := o.validate(); err != nil {
		return Report{}, err
	}
	c.Timeouts.Login = cmp.Or(c.Timeouts.Login, max(o.Wait, askTimeout))
	var options []bootstrap.EachOption
	if o.Wait > 0 {
		options = append(options, bootstrap.AtOnce(waitingAtOnce), bootstrap.KeepGoing())
	}
	i := newInquiry(o)
	if o.Wait > 0 && o.Expect == ExpectAll {
		c.Prepare = i.listAfter(c.Prepare)
	}
	var (
		mu      sync.Mutex
		reports []Report
	)
	err := bootstrap.Each(ctx, c, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
		report := i.poll(ctx, m, conn)
		mu.Lock()
		defer mu.Unlock()
		reports = append(reports, report)
		return nil
	}, options...)
	var others []error
	for _, part := range errs.Split[*bootstrap.MachineError](err) {
		if failed, ok := part.(*bootstrap.MachineError); ok { //nolint:errorlint // one that is wrapped is no failed login
			reports = append(reports, LoginFailed(failed))
		} else {
			others = append(others, part)
		}
	}
	if ctx.Err() != nil {
		others = append(others, errs.FromContext(ctx))
	}
	return Join(o, reports...), errors.Join(others...)
}

// Look reports on the cluster as the API server on m knows it. conn is a login to m
// that may use sudo. It knows of no other machine, so it does not miss their Nodes. If
// ctx ends, Look returns what it saw last.
func Look(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn, o Options) Report {
	o = o.withDefaults()
	if err := o.validate(); err != nil {
		return Join(o, Report{Machines: []Machine{{Name: m.Name, LoggedIn: true, APIServer: Unknown, Error: err.Error()}}})
	}
	return newInquiry(o).poll(ctx, m, conn)
}

// inquiry is what the questions to the machines of one cluster share.
type inquiry struct {
	Options
	// deadline is fixed by its first call. A Bastion can take minutes, so the wait
	// starts with the first login.
	deadline        func() time.Time
	foundKubeconfig atomic.Bool
	// toJoin are the machines whose Nodes are waited for. A worker cannot see its own
	// Node, so the machines with an API server wait in its place.
	toJoin []bootstrap.Machine
}

func newInquiry(o Options) *inquiry {
	return &inquiry{Options: o, deadline: sync.OnceValue(func() time.Time { return time.Now().Add(o.Wait) })}
}

// poll asks until m's view of the cluster is healthy, or the deadline has passed.
//
// A machine without a kubeconfig is either a worker or one whose init is still to
// write it. So it is asked again only until some machine has one.
func (i *inquiry) poll(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) Report {
	deadline := i.deadline()
	report, err := i.ask(ctx, m, conn)
	for {
		problems := slices.Concat(report.Problems, notJoined(i.toJoin, report.Nodes))
		isWorker := report.Machines[0].APIServer == None && i.foundKubeconfig.Load()
		if len(problems) == 0 || isWorker || flow.IsPermanent(err) || !time.Now().Before(deadline) {
			return report
		}
		flow.Status(ctx, problems[0])
		await.Sleep(ctx, min(pollEvery, time.Until(deadline)))
		next, nextErr := i.ask(ctx, m, conn)
		if ctx.Err() != nil {
			return report
		}
		report, err = next, nextErr
	}
}

// listAfter returns a Prepare that calls prepare, and then fills in toJoin.
func (i *inquiry) listAfter(prepare func(context.Context, *bootstrap.Config) error) func(context.Context, *bootstrap.Config) error {
	return func(ctx context.Context, c *bootstrap.Config) error {
		if prepare != nil {
			if err := prepare(ctx, c); err != nil {
				return err
			}
		}
		i.toJoin, _ = bootstrap.ListMachines(ctx, *c) // Each lists them too, and reports a failure
		return nil
	}
}
