package runner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// shutdownGrace is how long the runs may take to clean up at a shutdown. It is
// well below the 30 s that a manager waits by default.
const shutdownGrace = 10 * time.Second

// Runner holds the runs of one controller. Add it to the manager, and have the
// controller watch its [Runner.Source]. The zero value is ready for that. It is
// safe for concurrent use, and must not be copied.
type Runner struct {
	running sync.WaitGroup
	overdue atomic.Bool // shutdownGrace is up

	mu    sync.Mutex
	ctx   context.Context // that of Start; nil before
	jobs  map[client.ObjectKey]*job
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// Start lets the runs work until ctx ends, and returns when all have stopped. A
// manager calls it once it is the leader.
//
// A shutdown leaves init running and the Bastion in place, for the next leader to
// go on with.
func (r *Runner) Start(ctx context.Context) error {
	r.mu.Lock()
	if r.ctx != nil {
		r.mu.Unlock()
		return errors.New("the Runner was started before: make a new one")
	}
	r.ctx = ctx
	for _, j := range r.jobs {
		r.launch(j, nil)
	}
	r.mu.Unlock()

	<-ctx.Done()
	r.mu.Lock() // after this, launch sees that ctx has ended and starts nothing
	grace := time.AfterFunc(shutdownGrace, func() { r.overdue.Store(true) })
	r.mu.Unlock()
	defer grace.Stop()
	r.running.Wait()
	return nil
}

// Source reconciles an object whenever the [Status] of its run changes. Pass it
// to the builder's WatchesRawSource.
func (r *Runner) Source() source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.queue != nil && r.queue != queue {
			return errors.New("another controller watches this Runner: give each its own")
		}
		r.queue = queue
		return nil
	})
}

// Forget stops the run of an object that is gone, and removes its Bastion unless
// an unfinished init needs it. It deletes no machine. Call it when Reconcile does
// not find the object.
func (r *Runner) Forget(key client.ObjectKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.jobs[key]
	if last == nil || last.id == "" {
		return
	}
	j := &job{runner: r, key: key, log: last.log}
	j.run = func(ctx context.Context) {
		if err := last.removeBastions(ctx, context.Canceled); err != nil {
			j.log.Info("A Bastion may be left", "cause", last.secrets.describe(err))
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.jobs[key] == j {
			delete(r.jobs, key)
		}
	}
	r.replace(j)
}

// ensure returns the Status of the run that req asks for. If the object has no
// such run yet, setUp gives a new one its work.
func (r *Runner) ensure(ctx context.Context, req Request, action string, setUp func(*job) error) Status {
	if req.Owner == nil {
		refused := job{progress: progress{}.endedWith(invalid("Request.Owner: is required"), nil)}
		return refused.status()
	}
	key, id := client.ObjectKeyFromObject(req.Owner), req.id(action)
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[key]
	if j == nil || j.id != id {
		j = &job{runner: r, key: key, id: id, generation: req.Owner.GetGeneration(), log: logr.FromContextOrDiscard(ctx).WithValues("run", action)}
		j.run = j.keepTrying
		if err := setUp(j); err != nil {
			j.work = func(context.Context) error { return err }
		}
		if r.ctx == nil {
			j.log.Info("The run waits until the manager has started the Runner")
		}
		r.replace(j)
	}
	return j.status()
}

// replace makes j the object's job. The caller holds mu.
func (r *Runner) replace(j *job) {
	if r.jobs == nil {
		r.jobs = map[client.ObjectKey]*job{}
	}
	r.launch(j, r.jobs[j.key])
	r.jobs[j.key] = j
}

// launch stops last, which may be nil, and runs j when that has ended. The caller
// holds mu.
func (r *Runner) launch(j, last *job) {
	if r.ctx == nil || r.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(logr.NewContext(r.ctx, j.log))
	j.cancel, j.ended = cancel, make(chan struct{})
	r.running.Go(func() {
		defer close(j.ended)
		defer cancel()
		if last != nil {
			last.cancel()
			<-last.ended
		}
		j.run(ctx)
	})
}

// wake has the object reconciled after delay. The caller must not hold a job's mu.
func (r *Runner) wake(key client.ObjectKey, delay time.Duration) {
	r.mu.Lock()
	queue := r.queue
	r.mu.Unlock()
	if queue != nil {
		queue.AddAfter(reconcile.Request{NamespacedName: key}, delay)
	}
}
